"""The `check` command: finds out whether an eval measures anything.

A variant is a script that stands in for the agent: the plan, doing nothing, a cheat. `queueing`
chooses the variants of each case, and `rounds` plays them as ordinary trials. The `*_rules` modules
turn the results into findings, which `report` collects and `view` prints.
"""
