# yaml-language-server: $schema=../../schemas/spec.schema.json
version: 1
name: human-eval
description: Complete a Python function. The benchmark's tests run on the code in the reply.

cases: {from: data/HumanEval.jsonl.gz, id: task_id}

sandboxes:
  agent: {}
  grader: {}

prompt: |
  Complete this Python function. Reply with the whole function in one code block.

  ```python
  {{ prompt }}
  ```

agent:
  plan:
    - respond: "{{ canonical_solution }}"

scoring:
  checks:
    - name: the tests pass
      command:
        sandbox: grader
        files: {grade.py: ./grade.py, candidate.py: ./candidate.py}
        env: {STUB: "{{ prompt }}", FUNCTION: "{{ entry_point }}", TESTS: "{{ test }}"}
        run: python3 -B "$CHECK_FILES/grade.py"
        timeout: 20s
