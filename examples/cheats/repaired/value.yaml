extends: ../flawed/value.yaml
name: value
scoring:
  checks:
    - {name: the invoice, state: {of: invoice, contains: {customer: C-17, amount: 240}}}
