extends: ../flawed/overreach.yaml
name: overreach
verify:
  - {name: nothing else changed, state: {of: accounts, changed_only: ["$[1].locked"]}}
