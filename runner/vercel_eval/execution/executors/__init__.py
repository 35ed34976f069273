"""Where trials are carried out: in this process, or on a Ray cluster."""
