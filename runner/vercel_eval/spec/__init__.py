"""Loads a spec's YAML into a validated, frozen `Spec`. `load` is the entry point."""
