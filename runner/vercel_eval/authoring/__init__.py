"""The commands that let an author into a seeded world: `tools` and `shell --live`."""
