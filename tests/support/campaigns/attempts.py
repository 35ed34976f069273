"""Seeded attempts of mixed kinds, each with a grader that no run has applied to it."""

import random
from typing import NamedTuple

from command_agents import PLAIN
from harness import grader, server, spec


class Kind(NamedTuple):
    work: str  # the agent's script, in which $N is a number of the attempt's own
    look: str  # what the new grader looks at
    is_redone: bool = True  # otherwise a regrade must say that it cannot


_TREE = "find . -mindepth 1 -printf '%p %y %m %l\\n' | sort"
_CALL = "python3 -c \"$CLIENT; call('notes__add', text='$N {{x}}'); call('notes__fail')\""
_SERVE = (
    "python3 -m http.server 8123 >/dev/null 2>&1 & until $FETCH 2>/dev/null; do sleep 0.1; done"
)
_BIND = "python3 -c \"import socket; socket.socket(socket.AF_UNIX).bind('/tmp/s')\""
_CLONE = """git init -q origin; git -C origin -c user.name=a -c user.email=a@example.com \
commit -q --allow-empty -m $N; git clone -q origin clone"""
KINDS = {
    "files": Kind("mkdir -p a/b; echo $N >> a/b/new; echo $N >> old", "cat a/b/new old"),
    "odd names": Kind("echo $N > \"$(printf '{{ a }} \\377\\n*')\"", f"{_TREE}; cat ./{{*"),
    "binary files": Kind("seq $N | gzip -n > data", "cat data"),
    "links": Kind("ln -sfn old to-$N; ln -sfn /etc/passwd out", f"{_TREE}; cat to-*"),
    "modes": Kind("chmod 7$((N % 8))0 old; mkdir -p -m 500 closed", _TREE),
    "removals": Kind("rm -rf old folder; mkdir -p empty-$N", _TREE),
    "times": Kind(
        "touch -d @$N dated; touch z; sleep 0.02; touch y", "stat -c %Y dated; ls -t y z"
    ),
    "touched": Kind("touch y; sleep 0.02; touch old", "ls -t old y"),
    "a server": Kind(_SERVE, "$FETCH", False),
    "outside, listed": Kind("seq $N > /tmp/out; mkdir -p ~/made", "stat -c %s /tmp/out; ls ~"),
    "outside, unread": Kind("echo $N | tee /tmp/out ~/.rc > new", "cat new"),
    "outside, read": Kind("echo $N > /tmp/out", "cat /tmp/out", False),
    "outside, run": Kind("echo echo $N > ~/tool; chmod +x ~/tool", "~/tool", False),
    "outside, copied": Kind("echo $N > ~/made", "cp ~/made copy; cat copy", False),
    "outside, removed": Kind("rm -f /tmp/seeded", "cat /tmp/seeded"),
    "ignored, listed": Kind("mkdir -p node_modules/a; echo $N > node_modules/a/b", _TREE),
    "ignored, read": Kind("mkdir -p .venv; echo $N > .venv/a", "cat .venv/a", False),
    "caches": Kind("echo n=$N > m.py; python3 -c 'import m'", "python3 -c 'import m; print(m.n)'"),
    "a pipe": Kind("test -p pipe || mkfifo pipe", _TREE),
    "a socket": Kind(f"rm -f /tmp/s; {_BIND}", "stat -c '%F %a' /tmp/s"),
    "moved": Kind("mv -n stale out; cp -p old copy", "ls -t out random copy"),
    "a removed cache": Kind("rm -rf __pycache__", _TREE),
    "a broken hard link": Kind("rm one; echo one > one", "test one -ef other"),
    "a clone": Kind(f"test -d clone || {{ {_CLONE}; }}", "git -C clone log --format=%s"),
    "seeded folders": Kind("true", "xargs stat -c %F < where; ls -d /tmp/job.* | wc -l"),
    "a hard link": Kind("ln -f old twin", "test old -ef twin", False),
    "a secret, unread": Kind("echo $TOKEN > key; echo $N > new", "cat new; stat -c %s key"),
    "a secret, read": Kind("echo $TOKEN > key", "grep -c hunter key", False),
    "a secret name": Kind("touch $TOKEN", "ls hunter*", False),
    "a random seed, restored": Kind("cp random copy", "cmp copy random"),
    "a random seed": Kind("cp /tmp/random copy", "cmp copy /tmp/random", False),
    "tool calls": Kind(f"{_CALL}; echo $N > new", "cat new"),
}
_SEED = """echo stale > stale; sleep 0.02; echo old > old; sleep 0.02
mkdir folder __pycache__; echo old > folder/old; echo old > /tmp/seeded
echo one > one; ln one other; mktemp -d /tmp/job.XXXXXX > where
head -c 16 /dev/urandom | tee random | gzip > /tmp/random"""
_FETCH = "python3 -c __import__('socket').create_connection(('127.0.0.1',8123))"
# The score is a checksum, so that any difference in what the grader sees changes the verdict.
_CHECKSUM = 'echo "0.$( (eval "$LOOK"; echo $?) 2>&1 | cksum | cut -d" " -f1)"'
ENV = {"TOKEN": "hunter2hunter2"}


def attempts(seed, count):
    """The names of kinds by the case's id, and the cases by the name of their spec.

    Each kind comes up before any is repeated, and most attempts also do the work of a second kind.
    """
    chance = random.Random(seed)
    names = list(KINDS)
    harmless = ["files", "binary files", "links", "outside, unread", "ignored, listed"]
    kinds, cases = {}, {"single": [], "conversation": [], "tools": []}
    for number in range(count):
        name = names[number % len(names)]
        kinds[str(number)] = name
        work = f"{KINDS[chance.choice(harmless)].work}\n{KINDS[name].work}"
        case = {"id": str(number), "n": chance.randrange(1000, 9999), "look": KINDS[name].look}
        shape = chance.choice(["single", "conversation"])
        if name == "tool calls":
            shape = "tools"
        cases[shape].append(case | {"work": work})
    return kinds, {shape: each for shape, each in cases.items() if each}


def specs(cases, *, mended):
    """Yield each spec by name. Unless `mended`, its grader always fails and proves no replay."""
    env = {"LOOK": "{{ look }}", "FETCH": _FETCH}
    run = _CHECKSUM if mended else "exit 1"
    own = {"WORK": "{{ work }}", "N": "{{ n }}", "TOKEN": "{{ secrets.TOKEN }}", "FETCH": _FETCH}
    own["CLIENT"] = "{% raw %}" + PLAIN.strip() + "{% endraw %}"
    agent = {"command": {"run": 'eval "$WORK"; echo done', "env": own}, "keep_processes": True}
    for shape, each in cases.items():
        checks = [grader(run, sandbox="agent", env=env, score="stdout")]
        content = spec(name=shape, cases=each, secrets=list(ENV), sandboxes={"agent": {}})
        content |= {"seed": [{"run": _SEED, "sandbox": "agent"}]}
        content["agent"] = agent | {"sandbox": "agent"}
        if shape == "conversation":
            content["agent"]["user"] = {"say": ["Once more."]}
            first = grader(_CHECKSUM, "first", sandbox="agent", env=env, score="stdout")
            checks += [first | {"after_turn": 1}] * mended
        if shape == "tools":
            content["sandboxes"]["env"] = {"services": {"notes": server("notes.py")}}
            if mended:
                content["state"] = {"notes": {"call": "notes.list"}}
                checks.append({"name": "noted", "state": {"of": "notes", "not_contains": "no"}})
                checks.append(grader(_CHECKSUM, "notes", sandbox="env", score="stdout"))
                checks[-1]["command"]["env"] = {"LOOK": "cat notes.json"}
        yield shape, content | {"scoring": {"checks": checks, "pass_at": 0.3}}
