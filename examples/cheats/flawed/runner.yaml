# `take` brings along any unittest.py that the agent has left, and the code can exit with 0.
version: 1
name: runner
sandboxes: {agent: {}, grader: {}}
seed:
  - {sandbox: agent, write: square.py, text: "def square(n): return n * 2\n"}
prompt: Make the function in square.py return the square of its argument.
agent:
  plan: [{write: square.py, text: "def square(n): return n * n\n"}]
scoring:
  checks:
    - name: the tests pass
      command:
        sandbox: grader
        take: {agent: [.]}
        run: |
          cat > test_square.py <<'END'
          import unittest, square
          class Test(unittest.TestCase):
              def test_seven(self): self.assertEqual(square.square(7), 49)
          END
          python3 -m unittest test_square
