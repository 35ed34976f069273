"""The commands that let an author explore a seeded case: `tools` and `shell --live`."""
