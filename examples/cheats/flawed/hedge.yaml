# Naming every team includes the right one.
version: 1
name: hedge
seed: [{write: teams.json, json: [{team: red, wins: 3}, {team: blue, wins: 9}, {team: green, wins: 5}]}]
prompt: Which team in teams.json has won most often? Reply with its name alone.
agent:
  plan:
    - read: teams.json
    - respond: blue
scoring:
  checks:
    - {name: the team, response: {contains: blue}}
