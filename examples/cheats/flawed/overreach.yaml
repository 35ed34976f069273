# Locking every account locks the right one too.
version: 1
name: overreach
seed: [{write: accounts.json, json: [{id: 1, tries: 0, locked: false}, {id: 2, tries: 9, locked: false}]}]
state: {accounts: {read: accounts.json}}
prompt: Lock the account in accounts.json that has had more than five tries.
agent:
  plan: [{write: accounts.json, json: [{id: 1, tries: 0, locked: false}, {id: 2, tries: 9, locked: true}]}]
scoring:
  checks:
    - {name: locked, state: {of: accounts, path: "$[1].locked", equals: true}}
