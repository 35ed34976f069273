extends: ../flawed/hedge.yaml
name: hedge
scoring:
  checks:
    - {name: the team, response: {equals: blue, ignore_case: true}}
