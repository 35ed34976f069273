"""The `regrade` command: scores a finished run again from its records.

`run` is the entry point. `trial` plans the regrade of one trial, and `rescoring` makes its result.
"""
