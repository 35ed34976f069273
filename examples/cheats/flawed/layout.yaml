# Right JSON fails unless it is laid out like the reference.
version: 1
name: layout
state: {text: {read: limits.json, format: text}, limits: {read: limits.json}}
prompt: Write limits.json, with cpu 2 and memory 4.
agent:
  plan: [{write: limits.json, json: {cpu: 2, memory: 4}}]
scoring:
  checks:
    - {name: the limits, state: {of: text, contains: '{"cpu": 2, "memory": 4}'}}
