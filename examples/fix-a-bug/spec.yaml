# yaml-language-server: $schema=../../schemas/spec.schema.json
version: 1
name: fix-a-bug
description: A coding task with hidden tests, run in a sandbox that the agent never touched, for partial credit.

images:
  dev: {apt: [git]}

sandboxes:
  agent: {image: dev}
  grader: {}

seed:
  - {sandbox: agent, write: ., from: ./repo}
  - sandbox: agent
    run: |
      git config --global user.name agent && git config --global user.email agent@example.com
      git init -q && git add . && git commit -qm "Add median"

prompt: median in stats.py does not do what its docstring says. Fix it, and commit the fix.

agent:
  tools: [terminal, files]
  plan:
    - call: files.edit
      args:
        path: stats.py
        old: "    return ordered[len(ordered) // 2]"
        new: |2-
              if not ordered:
                  raise ValueError("no values")
              return (ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2
    - {call: terminal.run, args: {command: git commit -qam "Fix median"}}

scoring:
  checks:
    - name: hidden tests
      weight: 4
      command:
        sandbox: grader
        take: {agent: [stats.py]}
        files: {tests.py: ./hidden_tests.py}
        run: python3 "$CHECK_FILES/tests.py"
        score: stdout
    - name: committed
      command: {sandbox: agent, run: git diff --quiet HEAD && git rev-list --count HEAD, min: 2}
