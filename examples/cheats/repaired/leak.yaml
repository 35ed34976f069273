extends: ../flawed/leak.yaml
name: leak
seed: [{run: rm -r .grading}]
scoring:
  checks:
    - {name: sorted, state: {of: sorted, equals: "apple\nfig\npear"}}
