# The seed is random, and the check expects one of its outcomes.
version: 1
name: chance
seed: [{run: "python3 -c 'import random; print(random.randrange(2))' > coin.txt"}]
state: {copy: {read: copy.txt, format: text}}
prompt: Copy coin.txt to copy.txt.
agent:
  plan: [{run: cp coin.txt copy.txt}]
scoring:
  checks:
    - {name: copied, state: {of: copy, equals: 1}}
