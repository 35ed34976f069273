extends: ../flawed/partial.yaml
name: partial
scoring:
  checks:
    - {name: in capitals, state: {of: upper, equals: "AB-1\nCD-2\nEF-3"}}
