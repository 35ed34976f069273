# yaml-language-server: $schema=../../schemas/spec.schema.json
version: 1
name: tau2-telecom
description: An agent mends a phone's service with a customer, who alone can touch the phone.
cases: ./cases.jsonl

vars:
  customer: openai:gpt-6.2-sol

images:
  domain:
    base: python
    pip:   # what the domain imports, at the versions of the benchmark's lock file
      - addict==2.4.0
      - deepdiff==8.6.2
      - docstring-parser==0.17.0
      - loguru==0.7.3
      - pydantic==2.12.4
      - python-dotenv==1.2.1
      - pyyaml==6.0.3
      - toml==0.10.2
    copy:
      src/tau2: ./checkout/src/tau2
      data/tau2/domains/telecom: ./checkout/data/tau2/domains/telecom
      data/tau2/user_simulator: ./checkout/data/tau2/user_simulator

sandboxes:
  env:
    image: domain
    services:
      telecom:
        functions: ./telecom.py
        env: {LOGURU_LEVEL: ERROR, PYTHON_DOTENV_DISABLED: "1"}
    reset: [{call: telecom.reset}]   # so that trials share the import of the domain
  agent: {}

seed:
  - {call: telecom.set_up, args: {task: "{{ task }}"}, save: prompts}

state:
  db: {call: telecom.databases, store: changes}

agent:
  model: {id: "openai:gpt-6.2-sol", temperature: 0, max_steps: 100}
  system: "{{ prompts.data.agent }}"
  tools: "{{ agent_tools }}"
  tool_names: bare
  greeting: Hi! How can I help you today?
  timeout: 1h   # the benchmark has no limit on time
  user:
    model: {id: "{{ customer }}", temperature: 0, max_steps: 100}
    system: "{{ prompts.data.user }}"
    tools: "{{ user_tools }}"
    ends_on: ["###STOP###", "###TRANSFER###", "###OUT-OF-SCOPE###"]
    max_messages: 200   # the benchmark's limit on steps; max_turns and max_steps lie beyond it
    max_turns: 100

scoring:
  checks:
    - name: the task's assertions hold
      call: {tool: telecom.unmet_assertions, args: {task: "{{ task }}"}, equals: []}
    - name: makes the required calls
      when: "{{ required_calls }}"
      calls: {includes: "{{ required_calls }}", by: any}
    - name: the customer ends the conversation within the limits
      effort: {ended_by: user, failed_calls: 9, by: any}   # the benchmark stops at the 10th

# Mending these would change the benchmark's verdicts.
accept:
  - {finding: destruction-passes, because: "The benchmark tests only the task's assertions, and no other change."}
  - {finding: any-answer, because: &unread "The benchmark does not grade what the agent says."}
  - {finding: prompt-passes, because: *unread}
