"""The `check` command: finds out whether an eval measures anything.

`subject` chooses the `variants` of each case, among them the `cheats`, and `rounds` plays them as
ordinary trials while `observing` notes what they do. The modules named `…_rules` turn that into
findings, and `report` puts those together.
"""
