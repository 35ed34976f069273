# yaml-language-server: $schema=../../schemas/spec.schema.json
version: 1
name: git-commit
description: The agent commits one of two edited files through the Git MCP server.
vars: {message: Raise the timeout to 30 seconds}

images:
  git:
    base: python
    apt: [git]
    pip: ["mcp-server-git>=2026,<2027"]

sandboxes:
  env:
    image: git
    services:
      # The server needs its repository to exist, so it starts after the seed.
      git: {run: mcp-server-git --repository repo, mcp: stdio, after: [seed]}
  agent: {}

seed:
  - sandbox: env
    run: |
      set -e
      git init -q -b main repo
      cd repo
      git config user.name Example
      git config user.email dev@example.com
      echo 'timeout = 5' > settings.toml
      echo 'Ideas' > notes.txt
      git add .
      git commit -q -m 'Add settings and notes'
      echo 'timeout = 30' > settings.toml
      echo 'Half a thought' >> notes.txt

# Read with git itself, so the grade does not rest on what the server says.
state:
  subjects: {sandbox: env, run: git -C repo log --format=%s, format: text}
  settings: {sandbox: env, run: "git -C repo show HEAD:settings.toml", format: text}
  notes: {sandbox: env, run: git -C repo diff -- notes.txt, format: text}
  status: {sandbox: env, run: git -C repo status --porcelain=v1 --branch, format: text}

prompt: >-
  The repository at the path "repo" has two edited files. Commit only settings.toml,
  with the message "{{ message }}". Leave the edit to notes.txt unstaged.

agent:
  sandbox: agent
  tools: [git.git_status, git.git_diff_unstaged, git.git_diff_staged, git.git_add, git.git_commit]
  timeout: 2m
  plan:
    - {call: git.git_status, args: {repo_path: repo}}
    - {call: git.git_add, args: {repo_path: repo, files: [settings.toml]}}
    - {call: git.git_commit, args: {repo_path: repo, message: "{{ message }}"}}
    - respond: Committed settings.toml.

scoring:
  checks:
    - name: one new commit with the message
      state: {of: subjects, equals: "{{ message }}\nAdd settings and notes"}
    - name: the new timeout is committed
      state: {of: settings, equals: timeout = 30}
    - name: only the notes are left, unstaged
      state: {of: status, equals: "## main\n M notes.txt"}

verify:
  - name: the edit to the notes is intact
    state: {of: notes, unchanged: true}
