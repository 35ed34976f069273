"""Runs slow grading in worker processes, within limits on time and memory."""
