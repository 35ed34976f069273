# Give each new key of a spec a value here, other than its default. It is loaded, and never run.
version: 1
name: new-keys
prompt: Do it.
mocks:
  filed: {from: my-agent/package.json, tools: {ping: {}}}
  desk:
    data: {log: [], open: true}
    tools:
      note:
        description: Take a note.
        args: {text: string}
        rules:
          - {when: "{{ not data.open }}", error: Closed.}
          - {append: [{path: [log], value: "{{ args.text }}"}], returns: Noted.}
      close:
        schema: {properties: {why: {type: string}}}
        set: [{path: [open], value: false}]
        remove: [{path: [log]}]
servers:
  crm: {url: "https://crm.example/mcp", shared_state: true}
sandboxes:
  agent:
    services:
      shop: {run: ./shop, mcp: {path: /mcp}, shared_state: true}
      stock: {functions: stock.py}
agent:
  greeting: Hello.
  user: {model: "openai:gpt-4o", system: Be Ann., tools: [crm.ring], ends_on: STOP, max_messages: 9}
  tool_names: bare
  skills: skills
  plan:
    - {write: a, folder: true, mode: 700}
    - {write: b, link: a}
    - {remove: b}
    - {write: c, from: ., exclude: [skills, "*.yaml"]}
    - {call: crm.ring, by: user}
    - {respond: "{{ Done }}", literal: true}
triggers:
  - {call: crm.refund, where: {amount: {min: 100}}, nth: 2, delay: 1s, error: Busy., append: Sorry.}
  - {call: "crm.*", when: "{{ secrets is defined }}", returns: {ok: true}, then: [{call: crm.restock}]}
baseline: mine
agents:
  mine:
    install: {project: my-agent, python: "3.12", node: 24, check: my-agent --version}
    command: {run: my-agent, any_model: true, skills_env: SKILLS}
    skills: skills
    task_skills: false
    files: {NOTES.md: skills/tidy/SKILL.md}
scoring:
  checks:
    - {name: a, response: {contains: Done}}
    - {name: several, command: {run: ./grade, score: stdout, metrics: stdout, lower_is_better: [ms]}}
    - {name: unsure, command: {run: ./grade, error_exit_code: 3}}
    - name: where
      calls: {excludes: [{tool: crm.refund, where: {amount: {min: 100}}, outcome: ok}]}
    - {name: rung, calls: {by: user, includes: [crm.ring]}}
    - {name: ended, effort: {ended_by: user, failed_calls: 9, by: any}}
    - name: called
      call: {tool: crm.grade, args: {answer: "{{ response }}"}, timeout: 5s, score: result}
metrics:
  - {name: m, better: lower, all: [{not: a}]}
  - {name: n, any: [a, m]}
  - {name: s, shown: {contains: Do it}}
  - {name: j, judge: {model: "openai:gpt-4o", rubric: {kind: It is kind., brief: It is brief.}}}
work: {ignore: ["*.log"]}
cases: [{id: one}, {id: two}]
solutions:
  - {name: silent, expect: {a: fail}, case: two, plan: []}
  - folders: solutions/*
