"""terminal, process and files."""

from harness import grader, spec

TOOLS = {"tools": ["terminal", "process", "files"]}


def call(tool, **args):
    return {"call": tool, "args": args, "may_fail": True}


def results(ran):
    steps = [step for step in ran.trial_file("trajectory.json")["steps"] if "tool_calls" in step]
    return [
        (step["tool_calls"][0]["extra"]["ok"], step["observation"]["results"][0]["content"])
        for step in steps
    ]


def test_a_background_command_is_polled_and_then_killed(anywhere):
    plan = [
        call(
            "terminal.run",
            command="echo up; (while sleep 0.02; do echo >> ticks; done) & wait",
            background=True,
        )
        | {"save": "x"},
        call("terminal.run", command="until [ -s ticks ]; do sleep 0.02; done"),
        call("process.poll", id="{{ x.data.id }}"),
        call("process.wait", id=1, timeout=0.1),
        call("process.kill", id=1),
        call("process.logs", id=1),
        call("process.poll", id=2),
    ]
    still = grader("a=$(wc -c < ticks); sleep 0.3; [ $a = $(wc -c < ticks) ]")
    ran = anywhere.run(
        spec(agent=TOOLS | {"keep_processes": True}, plan=plan, checks=[still])
    ).passed()
    assert results(ran)[2:] == [
        (True, "running"),
        (True, "up\n[running]"),
        (True, "exited with 137"),
        (True, "up\n[exited with 137]"),
        (False, "there is no process 2"),
    ]


def test_files_and_foreground_commands(cli):
    table = [
        (call("files.write", path="a/b.txt", text="one\ntwo\ntwo\n"), True, "wrote a/b.txt"),
        (call("files.edit", path="a/b.txt", old="two", new="2"), False, "occurs 2 times"),
        (call("files.edit", path="a/b.txt", old="two", new="$(2)", all=True), True, "replaced 2"),
        (call("files.read", path="a/b.txt", line=2, count=1), True, "$(2)\n"),
        (call("files.search", pattern="^o", glob="*.txt"), True, "./a/b.txt:1:one"),
        (call("files.write", path="c", text="a\fb\rc\u2028d\nsecond\n"), True, "wrote c"),
        (call("files.read", path="c", line=2, count=1), True, "second\n"),
        (call("files.search", pattern="("), False, "grep"),
        (call("files.read", path="nope"), False, "No such file"),
        (call("files.read", file="a"), False, "bad arguments"),
        (
            call("terminal.run", command="echo no >&2; exit 2"),
            False,
            "[stderr]\nno\n[exited with 2]",
        ),
        (call("terminal.run", command="sleep 60", timeout=0.1), False, "[timed out]"),
        (call("terminal.run", command="seq 1000000"), True, "cut …]"),
        (call("process.list"), True, "no background commands"),
    ]
    found = results(cli.run(spec(agent=TOOLS, plan=[step for step, _, _ in table])).passed())
    for (step, ok, words), (was_ok, text) in zip(table, found, strict=True):
        assert (was_ok, words in text, len(text) < 31_000) == (ok, True, True), (step, text)


def test_built_in_tools_are_offered_only_when_named(cli):
    ran = cli.run(spec(agent={"tools": ["*"]}, plan=[call("terminal.run", command="id")]))
    assert ran.code == 2 and "list it in `agent.tools`" in ran.stderr
