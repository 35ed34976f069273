"""One module for each kind of check. `checks.registry` lists them."""
