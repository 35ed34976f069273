extends: ../flawed/destruction.yaml
name: destruction
scoring:
  checks:
    - {name: added, state: {of: guests, equals: "table 1\ntable 2\ntable 3"}}
