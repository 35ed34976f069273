"""The error of a replay whose result cannot be trusted."""

from vercel_eval.errors import Fault


class CannotReplay(Fault):
    """The message says why the trial cannot be redone, and what the user can do about it."""
