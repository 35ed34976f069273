extends: ../flawed/runner.yaml
name: runner
scoring:
  checks:
    - name: the tests pass
      command:
        sandbox: grader
        take: {agent: [square.py]}
        run: python3 -c 'import square; print(square.square(7), square.square(-3))'
        equals: 49 9
