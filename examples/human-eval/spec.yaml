# yaml-language-server: $schema=../../schemas/spec.schema.json
version: 1
name: human-eval
description: Complete a Python function. The benchmark's tests run on the code in the reply.

cases: {from: data/HumanEval.jsonl.gz, id: task_id}

sandboxes:
  agent: {}
  grader: {}

prompt: |
  Complete this Python function, using only the standard library.
  Reply with the whole function in one code block.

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
        files: {grade.py: ./grade.py}
        env: {STUB: "{{ prompt }}", FUNCTION: "{{ entry_point }}", TESTS: "{{ test }}"}
        # The reply's code could read the tests in a variable, or in a shell that is still running.
        run: |
          printf %s "$TESTS" > "$CHECK_FILES/tests.py"
          unset TESTS
          exec python3 -I -S -B "$CHECK_FILES/grade.py"
        timeout: 20s
