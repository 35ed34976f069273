# With fixtures/released/every-key.yaml, uses every key of a spec. It is loaded, and never run.
version: 1
name: later-keys
tags: [b, a]
vars: {flag: true, folder: work}
jobs: 2
accept: [{finding: leak, because: It is public.}]
blocked: [Not ready.]
secrets: [TOKEN]
servers:
  shop: {url: "https://shop.example/mcp", headers: {A: "{{ secrets.TOKEN }}"}, timeout: 9, disposable: true}
sandboxes:
  env: {services: {db: {run: serve db, mcp: {path: /rpc}, ready: {read: up, timeout: 4}}}}
  home: {reach: [env.db], workdir: "{{ folder }}"}
seed:
  - {sandbox: env, run: id, user: nobody, save: who}
  - {sandbox: env, run: date, before_turn: 2, when: "{{ who.stdout }}"}
teardown: [{call: shop.clear}]
state:
  rows: {call: db.list, args: {all: true}, store: changes, default: null}
prompt: {from: grade.sh}
agent:
  sandbox: home
  resources: ["db.docs://*"]
  prompts: [db.greet]
  run_as: 1000
  install: {apt: [git], pip: [six], npm: [left-pad], copy: {bin: ctx}, run: [make], builder: {cpu: 2}}
  command:
    run: [agent]
    model: {id: "openai:m", key: "{{ secrets.TOKEN }}", reasoning: low, settings: {seed: 1}}
    speaks: [chat, messages]
    provider_tools: true
    tools: [{name: sh, as: terminal.run, args: {command: cmd}, matches: {cmd: "^ls"}, failed: Error}]
  user: {say: [And then?]}
agents:
  bare: {description: No program., model: "openai:b", system: Be brief.}
  program: {command: {run: agent}, model: "openai:p", install: {pip: [six]}}
  outside: {custom: {use: parrot}}
  preset: {use: codex, version: 1.0.0, model: "openai:c"}
scoring:
  control: false
  checks:
    - {name: a, after_turn: 1, stop_below: 0.5, unreached: skip, response: {contains: [x], ignore_case: true}}
    - {name: b, when: "{{ who.stdout }}", state: {of: rows, ignore: [$.id], equals: 1, tolerance: 0.10}}
    - {name: c, effort: {finished: true, steps: 3, tokens: 9, cost: 0.5, seconds: 7}}
    - {name: d, command: {sandbox: env, run: grade, user: nobody, exit_code: [0, 1]}}
    # It is off, because `same_as` cannot be combined with turns.
    - {name: e, when: "{{ not flag }}", state: {of: rows, same_as: plan}}
timeouts: {deploy: 1m, seed: 1m, verify: 1m, cleanup: 1m}
