"""Replay: an earlier trial's work is played in a fresh world, and graded there."""
