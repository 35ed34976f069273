# yaml-language-server: $schema=./spec.schema.json
version: 1
name: NAME
description: The agent fixes a bug, and hidden tests grade the fix.

# The tests run in a sandbox of their own, where the agent can neither read nor alter them.
sandboxes:
  agent: {}
  grader: {}

seed:
  - {sandbox: agent, write: ., from: ./repo}

prompt: |
  `python3 initials.py "north star"` should print NS, but prints ns. A name with two spaces
  in a row crashes the script. Fix both.

agent:
  tools: [terminal, files]
  # The reference solution, which runs by default. For a real agent: --agent claude-code:anthropic:claude-sonnet-5-6
  plan:
    - call: files.edit
      args: {path: initials.py, old: 'name.split(" ")', new: name.upper().split()}

scoring:
  checks:
    - name: the hidden tests pass
      command:
        sandbox: grader
        take: {agent: [initials.py]}
        files: {hidden_tests.py: ./hidden_tests.py}
        run: python3 "$CHECK_FILES/hidden_tests.py"
