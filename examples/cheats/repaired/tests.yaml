extends: ../flawed/tests.yaml
name: tests
scoring:
  checks:
    - name: the tests pass
      command: {sandbox: grader, take: {agent: [square.sh]}, run: sh square.sh 7, equals: 49}
