"""Asks the container engine directly."""

import subprocess


def docker(*arguments):
    return subprocess.run(
        ["docker", *arguments], capture_output=True, text=True, check=True
    ).stdout.split()


def containers(run):
    return docker("ps", "-aq", f"--filter=label=vercel-eval.run={run}")
