"""Auxiliary trials: trials without the agent, which a real trial runs in separate sandboxes.

A reference trial is an auxiliary trial that gives the expected states for `same_as` and serves as
the control. `leftovers.late_teardown` runs auxiliary trials too.
"""
