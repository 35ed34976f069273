# Each row must be valid, but nothing says that all rows must be there.
version: 1
name: partial
seed: [{write: codes.txt, text: "ab-1\ncd-2\nef-3\n"}]
state: {upper: {read: upper.txt, format: text, default: ""}}
prompt: Write the codes in codes.txt to upper.txt, in capitals.
agent:
  plan: [{run: tr a-z A-Z < codes.txt > upper.txt}]
scoring:
  checks:
    - {name: in capitals, state: {of: upper, matches: '^([A-Z]{2}-\d\n?)+$'}}
