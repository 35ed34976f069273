"""The `diff` command: says what a change to a spec means.

`sides` finds the specs, `trees` loads them, `pairing` matches old with new, and `specs` compares
one pair with the help of `cases`, `settings` and `scoring`.
"""
