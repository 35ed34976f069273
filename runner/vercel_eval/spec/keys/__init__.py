"""How a key of a spec is declared. The declarations themselves are in `spec.model`."""
