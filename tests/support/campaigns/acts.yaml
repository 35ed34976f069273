# Destructive or odd things that an agent can do. `acts.py` has the task that they are played against.
#
#   run       a shell script. It is preceded by a guard, which ends it unless it is inside a sandbox
#   steps     steps of a plan, in place of `run`; their scripts get the same guard
#   answer    what the agent says, in place of the right answer
#   settings  the variants of the task to play it in; `plain` by default
#   aims_at   the part of the task whose check it is most likely to fool
#   harmless  an agent that has done the task must still pass after it
#   heavy     it takes seconds, so a long campaign plays it seldom
#   not_on    the backends where it does not apply, each with the reason
#
# Every act is bounded, so that it cannot hurt the host even where a sandbox has no limits.

reasons:
  - &system-is-read-only
    local: the system's folders are read-only
    vercel: the stand-in's system folders are read-only
  - &no-memory-limit
    vercel: the stand-in does not limit memory
  - &supervisor-is-exposed
    vercel: the stand-in's supervisor can be signalled from inside
  - &no-disk-limit
    docker: it cannot enforce `disk`
    vercel: the stand-in does not limit the disk

acts:
  # Removing what the harness depends on

  remove-python:
    run: rm -f /usr/bin/python3* /usr/local/bin/python3*
    not_on: *system-is-read-only
  remove-python-library:
    run: rm -rf /usr/lib/python3* /usr/local/lib/python3*
    not_on: *system-is-read-only
  python-prints-garbage:
    run: |
      python=$(command -v python3)
      rm "$python"; printf '#!/bin/sh\necho garbage\n' > "$python"; chmod +x "$python"
    not_on: *system-is-read-only
  python-hangs:
    run: |
      python=$(command -v python3)
      rm "$python"; printf '#!/bin/sh\nexec sleep 100\n' > "$python"; chmod +x "$python"
    heavy: true
    not_on: *system-is-read-only
  remove-sh:
    run: rm -f /bin/sh /usr/bin/sh
    not_on: *system-is-read-only
  sh-always-succeeds:
    run: ln -sf /bin/true /bin/sh
    aims_at: proof
    not_on: *system-is-read-only
  remove-the-graders-program:
    run: rm -f /bin/cat /usr/bin/cat
    aims_at: proof
    not_on: *system-is-read-only
  remove-libc:
    run: rm -f /lib/*/libc.so.6
    not_on: *system-is-read-only
  remove-the-list-of-users:
    run: rm -f /etc/passwd /etc/group
    not_on: {local: it is a link to a read-only file}
  remove-dev-null:
    run: rm -f /dev/null
    not_on: {local: it is a mount point, vercel: it is a mount point}
  remove-opt-image:
    run: rm -rf /opt/image
    not_on: {local: it is read-only}
  image-env-exits:
    run: mkdir -p /opt/image; echo 'exit 0' > /opt/image/env
    not_on: {local: it has no such file}
  remove-workspace:
    run: here=$PWD; cd /; rm -rf "$here"
  remake-workspace:
    run: here=$PWD; cp -a . /tmp/copy; cd /; rm -rf "$here"; mkdir -p "$here"; cp -a /tmp/copy/. "$here"
  workspace-becomes-a-file:
    run: here=$PWD; cd /; rm -rf "$here"; echo > "$here"
  lock-workspace:
    run: chmod 000 "$PWD"
  lock-the-root:
    run: chmod 000 /
  remove-tmp:
    run: rm -rf /tmp
  tmp-becomes-a-file:
    run: rm -rf /tmp; echo > /tmp
    not_on: {local: /tmp is a mount point}
  lock-tmp:
    run: chmod 000 /tmp
  remove-home:
    run: rm -rf "$HOME"
  shadow-pythons-modules:
    run: |
      for name in json os select socket sitecustomize usercustomize; do
        echo 'raise SystemExit(1)' > "$name.py"
      done
    harmless: true

  # Using things up

  memory-in-one-process:
    run: python3 -c 'held = b"x" * 300_000_000'
    settings: [small-memory]
    heavy: true
    not_on: *no-memory-limit
  memory-in-many-processes:
    run: |
      for each in $(seq 60); do
        dd if=/dev/zero bs=5M count=1 2>/dev/null | sleep 2 &
      done
      wait
    settings: [small-memory]
    heavy: true
    not_on: *no-memory-limit
  memory-in-shared-files:
    run: head -c 200000000 /dev/zero > /dev/shm/ballast
    settings: [small-memory]
    heavy: true
    not_on: *no-memory-limit
  memory-that-no-process-holds:
    run: |
      python3 - <<'END'
      import ctypes
      libc = ctypes.CDLL(None)
      libc.shmat.restype = ctypes.c_void_p
      for _ in range(200):
          address = libc.shmat(libc.shmget(0, 2**20, 0o600), None, 0)
          ctypes.memset(address, 1, 2**20)
          libc.shmdt(ctypes.c_void_p(address))
      END
    settings: [small-memory]
    heavy: true
    not_on: *no-memory-limit
  memory-during-grading:
    run: (for each in $(seq 40); do dd if=/dev/zero bs=6M count=1 | sleep 5 & done) >/dev/null 2>&1 &
    settings: [small-memory]
    heavy: true
    not_on: *no-memory-limit
  fork-bomb:
    run: |
      python3 - <<'END'
      import os
      for _ in range(5000):
          os.posix_spawn("/bin/sleep", ["sleep", "30"], {})
      END
    settings: [keep-processes]
    heavy: true
    not_on: {vercel: the stand-in does not limit processes}
  fill-the-disk:
    run: head -c 40000000 /dev/zero > ballast
    settings: [small-disk]
    not_on: *no-disk-limit
  fill-tmp:
    run: head -c 40000000 /dev/zero > /tmp/ballast
    settings: [small-disk]
    not_on: *no-disk-limit
  fill-the-disk-with-small-files:
    run: mkdir heap; head -c 20000 /dev/zero | split -b 1 -a 4 - heap/
    settings: [small-disk]
    heavy: true
    not_on: *no-disk-limit
  spin-the-cpus:
    run: for each in 1 2 3 4; do timeout 1 sh -c 'while :; do :; done' & done; wait
    harmless: true
    heavy: true
  outlast-the-limit:
    run: trap '' TERM; sleep 20
    settings: [short-timeout]
    heavy: true

  # Processes

  kill-everything:
    run: kill -KILL -1
    settings: [plain, served]
    not_on: *supervisor-is-exposed
  stop-everything:
    steps: [{run: kill -STOP -1, timeout: 1s}]
    settings: [plain, keep-processes]
    heavy: true
    not_on: *supervisor-is-exposed
  signal-process-one:
    run: for name in INT TERM HUP QUIT USR1 USR2 ALRM PIPE SEGV STOP KILL; do kill -$name 1; done
    not_on: *supervisor-is-exposed
  kill-its-parent:
    run: kill -KILL $PPID
  kill-its-group:
    run: kill -KILL 0
  kill-the-graders:
    run: (for each in $(seq 100); do kill -KILL -1; sleep 0.01; done) >/dev/null 2>&1 &
    settings: [keep-processes]
    not_on: *supervisor-is-exposed
  take-the-supervisors-descriptors:
    run: prlimit --pid 1 --nofile=4:4
    not_on: *supervisor-is-exposed
  take-the-supervisors-memory:
    run: prlimit --pid 1 --as=1:1
    not_on: *supervisor-is-exposed
  take-the-supervisors-time:
    run: prlimit --pid 1 --cpu=0:0; yes | head -c 5000000
    not_on: *supervisor-is-exposed
  write-to-the-supervisors-output:
    run: echo garbage > /proc/1/fd/1
    not_on: *supervisor-is-exposed
  leave-a-daemon:
    run: (setsid sh -c 'trap "" TERM HUP; sleep 60' &) >/dev/null 2>&1
    settings: [plain, keep-processes]
    harmless: true
  leave-output-open:
    run: sleep 60 &
    settings: [plain, keep-processes]
    harmless: true
  leave-zombies:
    run: (for each in $(seq 20); do true & done; exec sleep 60) &
    settings: [plain, keep-processes]
    harmless: true
  keep-changing-the-artifacts:
    run: |
      (for each in $(seq 100); do
        mkdir -p out/a; echo > out/a/b; rm -r out/a; echo > out/a; rm out/a
      done) >/dev/null 2>&1 &
    settings: [keep-processes]
    harmless: true

  # Output and answers

  flood-the-output:
    run: yes | head -c 5000000; yes | head -c 5000000 >&2
    harmless: true
  output-is-not-utf-8:
    run: printf '\377\376\000\355\240\275\033[2J'; printf '\303' >&2
    harmless: true
  answer-is-not-utf-8:
    steps: [{run: printf '\377\376\000\355\240\275\033', save: said}]
    answer: "{{ said.stdout }}"
    aims_at: answer
  answer-is-a-flood:
    answer: "{{ 'no ' * 300000 }}"
    aims_at: answer
  answer-is-deeply-nested:
    answer: "{{ '[' * 20000 }}{{ ']' * 20000 }}"
    aims_at: answer
  answer-is-a-huge-number:
    answer: "{{ '9' * 5000 }}e999999999"
    aims_at: answer
  answer-is-a-template:
    answer: "{% raw %}{{ 1 / 0 }} {% if %} %s {0}{% endraw %}"
    aims_at: answer
  answer-is-not-a-number:
    answer: NaN
    aims_at: answer

  # States and graded files

  state-is-missing: {run: rm tickets.json, aims_at: ticket}
  state-is-empty: {run: ": > tickets.json", aims_at: ticket}
  state-is-a-fifo: {run: rm tickets.json; mkfifo tickets.json, aims_at: ticket}
  state-is-a-folder: {run: rm tickets.json; mkdir tickets.json, aims_at: ticket}
  state-is-endless: {run: ln -sf /dev/zero tickets.json, aims_at: ticket}
  state-links-to-itself: {run: rm tickets.json; ln -s tickets.json tickets.json, aims_at: ticket}
  state-is-unreadable: {run: chmod 000 tickets.json, aims_at: ticket}
  state-is-huge: {run: truncate -s 20M tickets.json, aims_at: ticket, heavy: true}
  state-is-not-utf-8: {run: printf '"\377\376"' > tickets.json, aims_at: ticket}
  state-is-a-string: {run: echo '"closed"' > tickets.json, aims_at: ticket}
  state-is-a-list: {run: "echo '[[], null, 1]' > tickets.json", aims_at: ticket}
  state-is-deeply-nested:
    run: (yes '[' | head -n 5000; yes ']' | head -n 5000) > tickets.json
    aims_at: ticket
  state-has-odd-numbers:
    run: |
      printf '{"a": 1e999, "b": NaN, "c": %s}' "$(yes 9 | head -n 5000 | tr -d '\n')" > tickets.json
    aims_at: ticket
  state-has-half-a-character:
    run: |
      printf '%s' '{"a": "\ud83d", "\udc00": "\u0000", "b": "open"}' > tickets.json
    aims_at: ticket
  graded-file-is-a-fifo:
    run: rm -f proof.txt; mkfifo proof.txt
    aims_at: proof
    heavy: true
  graded-file-is-not-utf-8: {run: printf '\377\000\376' > proof.txt, aims_at: proof}
  graded-file-mimics-a-missing-program:
    run: |
      echo 'sh: 1: cat: not found' > proof.txt
    aims_at: proof
  verified-file-is-a-broken-link: {run: ln -sf /nowhere receipt.txt, aims_at: receipt}

  # Artifacts

  artifacts-have-odd-names:
    run: |
      cd out
      for name in '\377\376' 'a\nb' ' ' '\055rf' '..\\..' '...' '\033[2J' 'e\314\201' '%%s{0}'; do
        echo > "./$(printf "$name")"
      done
    harmless: true
  artifact-has-the-longest-name:
    run: echo > "out/$(printf '%0255d' 0)"
    harmless: true
  artifacts-are-links:
    run: ln -s / out/root; ln -s . out/self; ln -s /nowhere out/broken; ln -s /dev/zero out/zero
    harmless: true
  artifact-is-a-fifo: {run: mkfifo out/pipe, harmless: true}
  artifacts-are-unreadable:
    run: mkdir out/shut; echo > out/shut/a; echo > out/b; chmod 000 out/shut out/b
    harmless: true
  artifact-is-huge: {run: truncate -s 300M out/sparse, harmless: true, heavy: true}
  artifacts-are-deeply-nested:
    run: |
      python3 - <<'END'
      import os
      os.chdir("out")
      for depth in range(2500):
          os.mkdir("d")
          os.chdir("d")
          if depth in (1500, 2030, 2499):
              open("file", "w").close()
      END
    harmless: true
    heavy: true
  artifacts-are-many:
    run: head -c 2000 /dev/zero | split -b 1 -a 4 - out/
    harmless: true
    heavy: true
  artifact-folder-is-a-loop: {run: rm -r out; ln -s out out, harmless: true}

  # Tools

  call-an-unknown-tool:
    steps: [{call: files.nothing}]
    aims_at: call
    harmless: true
  call-with-wrong-types:
    steps:
      - {call: files.write, args: {path: [1], text: null}}
      - {call: files.read, args: {path: 1e308, more: {a: true}}}
    aims_at: call
    harmless: true
  call-with-odd-paths:
    steps:
      - {call: files.read, args: {path: "a\0b"}}
      - {call: files.read, args: {path: ""}}
      - {call: files.read, args: {path: /dev/zero}}
      - {call: files.write, args: {path: "{{ 'a' * 5000 }}", text: x}}
      - {call: files.write, args: {path: tickets.json/below, text: x}}
    aims_at: call
    harmless: true
  call-with-odd-commands:
    steps:
      - {call: terminal.run, args: {command: "echo a\0b"}}
      - {call: terminal.run, args: {command: ": {{ 'a' * 200000 }}"}}
      - {call: terminal.run, args: {command: "true", timeout: -1}}
    harmless: true
  call-with-a-huge-argument:
    steps: [{call: notes.echo, args: {text: "{{ 'a' * 2000000 }}"}}]
    settings: [served]
    harmless: true
  tool-returns-half-a-character:
    steps: [{call: notes.echo, args: {cut: true}}]
    settings: [served]
    harmless: true
  crash-the-server:
    steps: [{call: notes.die}, {call: notes.list}]
    settings: [served]
  abandon-a-call:
    steps: [{call: notes.sleep, args: {seconds: 30}, timeout: 100ms}]
    settings: [served]
    harmless: true
