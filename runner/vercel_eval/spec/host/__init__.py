"""The files on the host that a spec refers to."""
