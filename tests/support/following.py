"""Holds a trial at one step, and watches it from other commands meanwhile."""

import json

from harness import eventually, running_exactly


def release(command):
    """End `command`, which came from `sleeper()`, once it has started."""
    for process in eventually(lambda: running_exactly(command)):
        process.kill()


def stored_steps(run, trial="*"):
    """The whole lines in the `steps.jsonl` of the run's trial."""
    lines = []
    for path in run.dir.glob(f"trials/{trial}/steps.jsonl"):
        lines += path.read_text().split("\n")[:-1]
    return [json.loads(line) for line in lines]


def reach_step(run, text):
    """Wait until a step on disk contains `text`, and return all the steps as short tuples."""

    def reached():
        assert run.process.poll() is None, run.finish().text
        return text in json.dumps(stored_steps(run))

    eventually(reached, 180)
    return [short(step) for step in stored_steps(run)]


def short(step):
    if step["type"] == "message":
        return step["source"], step["message"]
    return ("call", step["tool"]) if step["type"] == "call" else (step["ok"], step["text"].strip())


class Follower:
    """`show --follow`, with its output in a file."""

    def __init__(self, cli, run, *flags):
        self._path = cli.folder / f"followed-{len(cli.started)}"
        with self._path.open("w") as file:
            self.command = cli.spawn("show", run.dir, "--follow", *flags, stdout=file)

    def sees(self, text):
        eventually(lambda: text in self._path.read_text())

    def finish(self, code=0):
        ran = self.command.finish()
        assert ran.code == code, ran.text
        return self._path.read_text() + ran.stderr
