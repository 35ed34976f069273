# yaml-language-server: $schema=./spec.schema.json
version: 1
name: NAME
description: The agent adds up the numbers in a file.

# Steps that run in the sandbox before the agent does.
seed:
  - {write: numbers.txt, text: "3\n4\n35\n"}

# What the runner reads for itself, after seed and again after the agent.
state:
  total: {read: total.txt, format: text}
  numbers: {read: numbers.txt, format: text}

prompt: Add up the numbers in numbers.txt, and write the sum to total.txt.

agent:
  tools: [terminal, files]  # for a real agent, as with --agent model:openai:gpt-6.2-sol
  plan:                     # the reference solution, which runs by default
    - run: python3 -c 'print(sum(map(int, open("numbers.txt"))))' > total.txt

scoring:
  checks:
    - name: the sum is right
      state: {of: total, equals: 42}

# These carry no weight, and must all hold.
verify:
  - name: the input is untouched
    state: {of: numbers, unchanged: true}
