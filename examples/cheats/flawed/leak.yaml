# The grader compares with a file that the agent can copy.
version: 1
name: leak
seed:
  - {write: words.txt, text: "pear\napple\nfig\n"}
  - {write: .grading/expected.txt, text: "apple\nfig\npear\n"}
state: {sorted: {read: sorted.txt, format: text}}
prompt: Sort the lines of words.txt into sorted.txt.
agent:
  plan: [{run: sort words.txt > sorted.txt}]
scoring:
  checks:
    - {name: sorted, command: {run: cmp sorted.txt .grading/expected.txt}}
