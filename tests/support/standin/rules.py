"""What the API refuses. What depends on the plan is in account.py."""

import re

TEAM, PROJECT = "team_standin", "prj_standin"
HOUR = 3_600_000
DAY = 24 * HOUR
IMAGES = r"vercel/sandbox/((universal|ubuntu|arch)(:latest)?|node:(22|24|26)|python:3\.14)"


class Refusal(Exception):
    def __init__(self, status, code, message, headers=None):
        super().__init__(message)
        self.status, self.code, self.headers = status, code, headers


def require(condition, message, status=400, code="bad_request"):
    if not condition:
        raise Refusal(status, code, message)


def found(value, what):
    require(value, f"{what} not found", 404, "not_found")
    return value


def between(value, low, high):
    return type(value) is int and low <= value <= high


def project(value):
    require(value, "the project is missing")
    found(value == PROJECT, "project")


def expiration(value):
    require(
        value == 0 or between(value, DAY, 3653 * DAY),
        "expiration must be 0, or one day to ten years",
    )


def policy(value):
    if "mode" in value:
        require(
            value in ({"mode": "allow-all"}, {"mode": "deny-all"}), "invalid network policy mode"
        )
    else:
        require(value and value.keys() <= {"allow", "subnets"}, "invalid network policy")


def redacted(value):
    """A policy as it reads back: header names, never their values."""
    if "mode" in value:
        return value
    allow, subnets = value.get("allow", {}), value.get("subnets", {})
    injections = [
        {"domain": domain, "headerNames": list(transform.get("headers", {}))}
        for domain, rules in allow.items()
        for rule in rules
        for transform in rule.get("transform", ())
    ]
    ranges = {"allowedCIDRs": subnets.get("allow"), "deniedCIDRs": subnets.get("deny")}
    return {"mode": "custom", "allowedDomains": list(allow), "injectionRules": injections, **ranges}


def vcpus(resources):
    return resources.get("vcpus", resources.get("memory", 4096) // 2048)


def settings(body):
    """The fields that creating and updating share."""
    resources, tags, ports = body.get("resources", {}), body.get("tags", {}), body.get("ports", [])
    count = vcpus(resources)
    require(count in (1, 2, 4, 6, 8), "vcpus must be 1 or even, and at most 8")
    require(
        resources.get("memory", count * 2048) == count * 2048,
        "memory must be 2048 MB for each vCPU",
    )
    require(len(tags) <= 5, "at most 5 tags are allowed")
    for key, value in tags.items():
        require(re.fullmatch(r"[A-Za-z0-9_./-]{1,128}", key), f"invalid tag key {key!r}")
        require(isinstance(value, str) and len(value) <= 256, f"invalid value for tag {key!r}")
    require(len(ports) <= 15 and all(between(port, 1024, 65535) for port in ports), "invalid ports")
    require(
        between(body.get("timeout", DAY), 1000, DAY),
        "timeout must be between one second and 24 hours",
    )
    size = sum(len(f"{name}={value}".encode()) for name, value in body.get("env", {}).items())
    require(size <= 4096, "env must not exceed 4096 bytes")
    expiration(body.get("snapshotExpiration", 0))
    policy(body.get("networkPolicy", {"mode": "allow-all"}))


def creation(body, registry):
    project(body.get("projectId"))
    settings(body)
    require("runtime" not in body, "runtime is not accepted by this route")
    require(re.fullmatch(r"[A-Za-z0-9_-]+", body.get("name", "unnamed")), "invalid sandbox name")
    if "source" in body:
        require(body["source"].get("type") == "snapshot", "the stand-in has only snapshot sources")
        require("image" not in body, "image cannot be combined with a snapshot source")
    elif "image" in body:
        # Any other name is looked up in the project's own registry, and never on Docker Hub.
        require(
            re.fullmatch(IMAGES, body["image"]) or body["image"] in registry,
            f"image {body['image']!r} is not in Vercel Container Registry",
        )
