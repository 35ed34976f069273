"""Sandboxes on this machine: in bubblewrap where it works, else plain processes in private folders."""
