extends: ../flawed/any-answer.yaml
name: any-answer
scoring:
  checks:
    - {name: the sum, response: {equals: 1540}}
