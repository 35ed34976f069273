"""The `diff` command, which says what a change to a spec means.

`trees` finds and loads the old and the new specs, and `pairing` matches each old spec with a new
spec. The folder `compare` compares one pair, and the folder `output` writes the result.
"""
