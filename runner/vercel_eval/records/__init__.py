"""The files that a run writes: their types, their storage, redaction and migration."""
