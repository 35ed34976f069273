"""Starts the stand-in for a test, and lets the test inspect and disturb it."""

import json
import subprocess
import sys
import urllib.request
from pathlib import Path


class Standin:
    def __init__(self, **limits):
        self._limits = limits

    def __enter__(self):
        command = [sys.executable, str(Path(__file__).parent)]
        self.process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
        )
        with self.process.stdout as output:
            self.env = dict(word.split("=", 1) for word in output.readline().split()[1:])
        assert self.env, "the stand-in did not start"
        self.url, self._token = self.env["VERCEL_EVAL_API_URL"], self.env["VERCEL_TOKEN"]
        self.limits(**self._limits)
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait(600)

    def _ask(self, action, value=None):
        headers = {"authorization": f"Bearer {self._token}"}
        request = urllib.request.Request(
            f"{self.url}/_standin/{action}", json.dumps(value).encode(), headers
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            request, timeout=120
        ) as response:
            return json.load(response)

    def sandboxes(self):
        """The sandboxes that are not deleted, as the API shows them, plus `request`: the body that created each."""
        return self._ask("sandboxes")

    def snapshots(self):
        """The live snapshots. `expiration` is in milliseconds, and 0 means never."""
        return self._ask("snapshots")

    def calls(self):
        """The API calls so far: method, route, path, query, token, body, fault and status (None until answered)."""
        return self._ask("calls")

    def clear_calls(self):
        self._ask("clear_calls")

    def allow_token(self, token):
        self._ask("allow_token", token)

    def expire_snapshots(self):
        self._ask("expire_snapshots")

    def expire_sandboxes(self):
        self._ask("expire_sandboxes")

    def limits(self, **limits):
        """Sets any of `account.LIMITS`. `silence`, `transition` and `minute` are in seconds."""
        self._ask("limits", limits)

    def faults(self, *rules, seed=0):
        """Replaces the rules; for each request, the first that fires applies.

        `match` is a regex searched in "METHOD path"; `times` and `rate` limit how often. `do` is one of these, or
        a list to pick from:

        - "429" (with `retry_after`), "500", "503": refuse.
        - "drop": close the connection. "hang": never reply. Neither applies the request.
        - "cut": apply it, then send half a reply or none. A stream is cut at its first output, or `after` seconds in.
        - "delay": apply it, then wait `seconds` before replying.
        """
        self._ask("faults", {"rules": rules, "seed": seed})
