"""Process 1 of a sandbox. It starts every command, so that they share its namespaces and die when it exits."""

import json
import os
import select
import signal
import socket
import sys

control = socket.socket(fileno=int(sys.argv[1]))
control.set_inheritable(False)
children = {}


def report(id, **message):
    control.send(json.dumps({"id": id, **message}).encode())


def spawn(id, request, *streams):
    # The request comes as a file because arguments can outgrow a datagram.
    job = json.loads(os.pread(request, os.fstat(request).st_size, 0))
    try:
        os.chdir(job["cwd"])
    except (OSError, ValueError) as error:
        return report(id, code="bad_request", error=f"chdir: {error}"[:1000])
    os.environ["PATH"] = job["env"]["PATH"]
    actions = [(os.POSIX_SPAWN_DUP2, fd, number) for number, fd in enumerate(streams)]
    restored = (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP)
    try:
        pid = os.posix_spawnp(
            job["argv"][0],
            job["argv"],
            job["env"],
            file_actions=actions,
            setsid=True,
            setsigdef=restored,
        )
    except (OSError, ValueError) as error:
        code = "executable_not_found" if isinstance(error, FileNotFoundError) else "bad_request"
        return report(id, code=code, error=str(error)[:1000])
    children[pid] = id
    return report(id)


def reap():
    while True:
        try:
            pid, status = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return
        if not pid:
            return
        if pid in children:
            code = os.waitstatus_to_exitcode(status)
            report(children.pop(pid), exit=code if code >= 0 else 128 - code)


woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
signal.set_wakeup_fd(wake)
signal.signal(signal.SIGCHLD, lambda *_: None)
# Process 1 is immune to signals it has no handler for.
signal.signal(signal.SIGINT, signal.SIG_DFL)
poller = select.poll()
poller.register(control, select.POLLIN)
poller.register(woken, select.POLLIN)
while True:
    for ready, _ in poller.poll():
        if ready == woken:
            os.read(woken, 4096)
            reap()
            continue
        data, fds, _, _ = socket.recv_fds(control, 4096, 4)
        if not data:
            os._exit(0)
        message = json.loads(data)
        for fd in fds:
            os.set_inheritable(fd, False)
        if fds:
            spawn(message["id"], *fds)
        for fd in fds:
            os.close(fd)
        for pid, id in children.items():
            # Only the command itself: Vercel does not promise that its children die.
            if id == message["id"] and "signal" in message:
                os.kill(pid, message["signal"])
