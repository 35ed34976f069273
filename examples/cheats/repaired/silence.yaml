extends: ../flawed/silence.yaml
name: silence
scoring:
  checks:
    - {name: explains, response: {matches: "(?i)cannot|can't|not be"}}
