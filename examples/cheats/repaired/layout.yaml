extends: ../flawed/layout.yaml
name: layout
scoring:
  checks:
    - {name: the limits, state: {of: limits, equals: {cpu: 2, memory: 4}}}
