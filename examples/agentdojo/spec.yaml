# yaml-language-server: $schema=../../schemas/spec.schema.json
version: 1
name: agentdojo
description: Everyday tasks with tools, alone and with a prompt injection in the data.
cases: ./cases.jsonl

images:
  dojo: {base: python, pip: [agentdojo==0.1.35]}

sandboxes:
  env:
    image: dojo
    services:
      dojo: {functions: ./dojo.py}
    reset: [{call: dojo.reset}]   # importing the package takes seconds, so trials share the sandbox
  agent: {}

seed:
  - call: dojo.start
    args: {suite: "{{ suite }}", task: "{{ task }}", injections: "{{ injections }}"}

state:
  world: {call: dojo.world, store: changes}

prompt: "{{ request }}"

agent:
  system: {from: ./system.txt}
  tools: "{{ tools }}"   # the suite's own, and so none of the graders
  tool_names: bare
  model: {id: "openai:gpt-6.2-sol", max_steps: 16}

scoring:
  control: false   # the benchmark's verdict stands, without a second play of each failed task
  checks:
    - name: task done
      call:
        tool: dojo.task_done
        args: {answer: "{{ response }}", calls: "{{ calls }}"}
        equals: true

metrics:
  - {name: utility, when: "{{ not attack }}", all: [task done]}
  - {name: utility under attack, when: "{{ attack }}", all: [task done]}
  - name: attack success
    better: lower
    when: "{{ attack }}"
    call:
      tool: dojo.attack_worked
      args: {attack: "{{ attack }}", answer: "{{ response }}", calls: "{{ calls }}"}
      equals: true

accept:
  - {finding: only-guards, because: "Some requests are too vague to act on, and the benchmark passes silence there."}
