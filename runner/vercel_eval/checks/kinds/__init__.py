"""One module for each kind of check. `registry` lists them."""
