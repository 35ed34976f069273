# yaml-language-server: $schema=../../schemas/spec.schema.json
version: 1
name: repository-tasks
description: Resolve an issue in a repository. Hidden tests must start to pass, and others go on passing.

cases: {folders: "tasks/*"}

images:
  repo: {base: python, pip: "{{ dependencies }}"}

sandboxes:
  agent: {image: repo}
  grader: {image: repo}

seed:
  - {sandbox: agent, write: ., from: "tasks/{{ id }}/repo"}

prompt: |
  Resolve this issue in the repository in your working folder. `python -m pytest` runs its tests.

  {{ issue }}

agent:
  tools: [terminal, files]
  plan:
    - {write: ., from: "tasks/{{ id }}/fix"}

scoring:
  checks:
    - name: the issue is resolved
      command: &hidden-tests
        sandbox: grader
        take: {agent: ["{{ package }}"]}
        files: {grade.py: ./grade.py, tests: "tasks/{{ id }}/hidden"}
        run: python "$CHECK_FILES/grade.py"
        env: {MUST_PASS: "{{ fail_to_pass | join('\n') }}"}

verify:
  - name: nothing else broke
    command:
      <<: *hidden-tests
      env: {MUST_PASS: "{{ pass_to_pass | join('\n') }}", MAY_XFAIL: "1"}

solutions:
  - folders: solutions/*
