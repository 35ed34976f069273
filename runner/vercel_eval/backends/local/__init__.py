"""Sandboxes on this machine: in bubblewrap where it works, else processes in private folders."""
