"""How the work is judged: the kinds of check, and the verdict that their results add up to."""
