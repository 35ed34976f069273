version: 1
name: model
description: Five shell commands, as slow_provider.py asks for them.
prompt: Take five steps.
agent:
  tools: [terminal]
  model: {id: "openai:slow", base_url: "http://127.0.0.1:1/v1"}  # the benchmark puts its provider here
state:
  steps: {read: steps.txt, format: text}
scoring:
  checks:
    - name: five steps
      state: {of: steps, matches: '^(step\n){4}step$'}
