# Only the keys of the output are checked.
version: 1
name: junk
seed: [{write: prices.txt, text: "4\n11\n"}]
state: {summary: {read: summary.json, default: {}}}
prompt: Write the lowest and the highest price in prices.txt to summary.json, under low and high.
agent:
  plan: [{write: summary.json, json: {low: 4, high: 11}}]
scoring:
  checks:
    - {name: the summary, state: {of: summary, schema: {type: object, required: [low, high]}}}
