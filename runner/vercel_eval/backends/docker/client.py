"""Runs the `docker` client."""

import re
import shutil
import subprocess
from typing import IO

import anyio
from anyio.abc import ByteReceiveStream, Process

from vercel_eval.errors import Fault, Refusal
from vercel_eval.sandbox.channels import Listener
from vercel_eval.text import clip

Redirect = int | IO[bytes]


async def spawn(*arguments: str, stdin: Redirect = subprocess.PIPE) -> Process:
    if not (program := shutil.which("docker")):
        raise Refusal("the docker backend needs the `docker` client on PATH")
    # Its own session, because Ctrl-C is for the runner, which then cleans up in order.
    return await anyio.open_process([program, *arguments], stdin=stdin, start_new_session=True)


async def docker(*arguments: str, stdin: Redirect = subprocess.DEVNULL, listener: Listener | None = None) -> str:
    """Returns stdout. With a `listener`, the output goes there instead."""
    said = {1: b"", 2: b""}

    async def drain(number: int, stream: ByteReceiveStream | None) -> None:
        if stream:
            async for chunk in stream:
                said[number] = chunk if listener else said[number] + chunk
                if listener:
                    listener(number, chunk)

    async with await spawn(*arguments, stdin=stdin) as process, anyio.create_task_group() as tasks:
        tasks.start_soon(drain, 2, process.stderr)
        await drain(1, process.stdout)
    if process.returncode:
        cause = said[2].decode(errors="replace").strip()
        raise Fault(
            f"`docker {arguments[0]}` failed: {clip(cause.splitlines()[-1] if listener and cause else cause, 1000)}"
        )
    return said[1].decode(errors="replace").strip()


async def post(path: str) -> None:
    """One request of the engine's API with an empty object as its body, over the client's own connection."""
    request = f"POST {path} HTTP/1.0\r\nContent-Type: application/json\r\nContent-Length: 2\r\n\r\n{{}}"
    answer = b""
    async with await spawn("system", "dial-stdio") as process:
        if process.stdin and process.stdout:
            await process.stdin.send(request.encode())  # and not closed yet, which the engine would take for a hang-up
            answer = b"".join([chunk async for chunk in process.stdout])
    if not re.match(rb"HTTP/\S+ 2", answer):
        raise Fault(f"the container engine refused POST {path}: {clip(answer.decode(errors='replace'), 1000)}")


async def capacity() -> tuple[int, int, bool]:
    """The engine's CPUs and memory, and whether it can limit both. Refuses if no engine answers."""
    try:
        with anyio.fail_after(30):
            answer = await docker("info", "--format", "{{.NCPU}} {{.MemTotal}} {{.MemoryLimit}} {{.CPUCfsQuota}}")
        cpus, memory, *limits = answer.split()
        if int(cpus):
            return int(cpus), int(memory), limits == ["true", "true"]
        cause = "it gave no information"
    except (Fault, TimeoutError, ValueError) as error:
        cause = str(error) or "no reply within 30s"
    raise Refusal(f"no container engine answers ({cause}). Start Docker or Podman, or point DOCKER_HOST at one")
