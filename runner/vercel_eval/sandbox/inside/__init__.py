"""The parts of the supervisor. They run inside the sandbox, on any Python from 3.8 on.

They may import only each other and the standard library, and `boot.py` must list each of them.
Every import adds to the start of every sandbox, so `typing` is imported only for the type checker,
and `socket` only by the requests that need it.
"""
