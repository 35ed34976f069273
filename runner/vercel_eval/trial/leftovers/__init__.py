"""Keeps apart trials that share something outside their sandboxes, such as a remote server.

A leftover is a record that a trial may have left changes there, or still owes its teardown.
"""
