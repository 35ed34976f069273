# yaml-language-server: $schema=../../schemas/spec.schema.json
# The world and the scoring, which plans.yaml and conversations.yaml extend.
version: 1
cases: ./cases.jsonl

images:
  domain:
    copy:
      tools: ./domain/tools
      data: ./domain/data
      tau_bench/envs/tool.py: ./checkout/tau_bench/envs/tool.py
    run: [python3 -m compileall -q --invalidation-mode checked-hash .]  # once, and not in every trial

sandboxes:
  env:
    image: domain
    services:
      tau: {functions: ./episode.py, env: {PYTHONPATH: .}}
  agent: {}

state:
  db: {call: tau.database, store: changes}

prompt: Hi!

agent:
  system: {from: ./domain/wiki.md}
  tools: ["tau.*", "!tau.database"]
  tool_names: bare   # as the benchmark names them

scoring:
  checks:
    - name: the database is as the task's actions leave it
      state: {of: db, same_as: plan}
    - name: says each required output
      when: "{{ outputs }}"
      # The benchmark drops an answer's commas, so any may stand between an output's characters.
      response:
        turn: joined
        ignore_case: true
        matches: '(?s)\A{% for output in outputs %}(?=.*[{{ output | join("],*[") }}]){% endfor %}'
    - name: ends within the step limit
      effort: {finished: true, steps: 31}   # the benchmark's 30, and the greeting

# Mending these would change the benchmark's verdicts.
accept:
  - {finding: only-guards, because: "Where a task changes nothing and asks for no output, the benchmark passes silence."}
  - {finding: hedge-passes, because: The benchmark looks for each output as a piece of text.}
