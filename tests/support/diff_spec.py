"""The spec that the tests of `diff` edit."""

BASE = """\
version: 1
name: shop
vars: {want: 1.10, flag: true}
cases: [{id: a}, {id: b, want: 2}]
trials: 2
secrets: [TOKEN]
sandboxes: {main: {network: [a.test], cpu: 2}}
seed: [{run: touch ran}]
state: {s: {read: s.json}}
prompt: Do it.
agent: {model: {id: "openai:m", max_steps: 5}, tools: [files], timeout: 60}
scoring:
  pass_at: 0.8
  checks:
    - {name: says, weight: 2, response: {contains: [x, z]}}
    - {name: total, state: {of: s, equals: "{{ want }}", min: 1}}
    - {name: graded, command: {run: touch ran, files: {g: grade.sh}}}
verify:
  - {name: tidy, state: {of: s, changed_only: [$.a]}}
  - {name: brief, calls: {at_most: 5}}
"""
