# The right answer is the same in every case.
version: 1
name: constant
cases: [{n: 21, prime: "no"}, {n: 33, prime: "no"}, {n: 49, prime: "no"}]
prompt: Is {{ n }} prime? Reply with yes or no.
agent:
  plan: [{respond: "{{ prime }}"}]
scoring:
  checks:
    - {name: right, response: {equals: "{{ prime }}"}}
