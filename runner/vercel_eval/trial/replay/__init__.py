"""Replay: an earlier trial's work is played in new sandboxes, and graded there."""
