# yaml-language-server: $schema=./spec.schema.json
version: 1
name: NAME
description: Does a skill make the agent write commit subjects in the team's form?

cases:
  - {id: login, area: auth, change: fixes the login}
  - {id: export, area: reports, change: adds an export}
  - {id: cache, area: search, change: removes a stale cache}
trials: 5  # more trials narrow the interval of the difference

# The prompt says nothing of the skill, so that any agent can attempt the task.
prompt: "A commit in {{ area }} {{ change }}. Answer with its subject line, and nothing else."

agent:
  # The reference solution, which runs by default. agents.yaml has the two agents to compare.
  plan:
    - respond: "[{{ area }}] This {{ change }}"

scoring:
  checks:
    - name: starts with the area
      response: {matches: '\A\[{{ area }}\] \S[^\n]*\Z'}
