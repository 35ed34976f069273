"""Prints the initials of a name."""

import sys

name = sys.argv[1]
sys.stdout.write("".join(word[0] for word in name.split(" ")) + "\n")
