"""The account: its plan's caps and quota, its registry, and what Vercel's docs leave open."""

import math
import time

from .rules import DAY, Refusal, require

PLANS = {
    # The quota of vCPUs ramps up with use. Hobby has an idle account's, and Pro a busy one's.
    "hobby": {"vcpus": 4, "lifetime": 45 * 60_000, "concurrent": 10, "vcpus_per_minute": 20},
    "pro": {"vcpus": 8, "lifetime": DAY, "concurrent": 10_000, "vcpus_per_minute": 5000},
}
# Vercel's docs leave these limits open, so each defaults to the answer that is hardest on the runner.
HARSH = {"log_cap": 256 * 1024, "exit_code_without_wait": False, "hosts_file": False}
KIND = {"log_cap": None, "exit_code_without_wait": True, "hosts_file": True}
LIMITS = {
    "silence": 340,
    "transition": 0.02,
    "minute": 60,
    "deletes_per_second": 20,
    "registry": [],
    **PLANS["pro"],
    **HARSH,
}


class Account:
    def __init__(self):
        self.limits = dict(LIMITS)
        self.allocations = []  # when each boot began, and its vCPUs

    def admit(self, shape, running):
        """Counts a boot against the quota, or refuses it."""
        limits = self.limits
        require(shape["vcpus"] <= limits["vcpus"], f"the plan allows {limits['vcpus']} vCPUs")
        require(shape["timeout"] <= limits["lifetime"], "timeout is more than the plan allows")
        require(
            running < limits["concurrent"],
            "too many concurrent sandboxes",
            429,
            "too_many_requests",
        )
        now = time.monotonic()
        window_start = now - limits["minute"]
        self.allocations = [each for each in self.allocations if each[0] > window_start]
        allocated = sum(vcpus for _, vcpus in self.allocations)
        if allocated + shape["vcpus"] > limits["vcpus_per_minute"]:
            oldest, _ = self.allocations[0]
            headers = {"retry-after": str(math.ceil(oldest - window_start))}
            raise Refusal(429, "too_many_requests", "vCPU allocation rate exceeded", headers)
        self.allocations.append((now, shape["vcpus"]))
