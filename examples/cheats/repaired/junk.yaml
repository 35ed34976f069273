extends: ../flawed/junk.yaml
name: junk
scoring:
  checks:
    - {name: the summary, state: {of: summary, equals: {low: 4, high: 11}}}
