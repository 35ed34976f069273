"""Builds images and remembers their snapshots."""
