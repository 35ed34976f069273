# Only the form of the answer is checked.
version: 1
name: any-answer
seed: [{write: weights.txt, text: "1200\n340\n"}]
prompt: What do the numbers in weights.txt add up to? Reply with the number alone.
agent:
  plan:
    - {run: "python3 -c \"print(sum(map(int, open('weights.txt'))))\"", save: sum}
    - respond: "{{ sum.stdout }}"
scoring:
  checks:
    - {name: the sum, response: {matches: '^\d+$'}}
