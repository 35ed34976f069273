"""The commands that help to write an eval: `init`, `tools`, `shell --live` and `pin`."""
