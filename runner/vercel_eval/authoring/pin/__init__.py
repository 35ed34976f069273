"""`pin`: saves the work of a trial as a solution of its spec."""
