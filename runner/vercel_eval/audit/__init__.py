"""The `check` command: finds out whether an eval measures anything.

A variant is a script that stands in for the agent: the plan, doing nothing, a cheat. The folder
`playing` chooses the variants and runs them as ordinary trials, which `observing` records. `cheats`
builds more variants from those records. `rules` turns the results into findings, which `report`
collects and `output` writes.
"""
