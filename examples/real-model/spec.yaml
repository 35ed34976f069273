# yaml-language-server: $schema=../../schemas/spec.schema.json
version: 1
name: read-a-file
description: A task that a very small model can do with a shell.
cases: [{word: quince}, {word: lantern}, {word: harbour}]
trials: 2

seed:
  - {write: word.txt, text: "{{ word }}"}

prompt: Run the shell command `cat word.txt` and tell me the word that it prints.

agent:
  tools: [terminal]
  plan:
    - {call: terminal.run, args: {command: cat word.txt}, save: printed}
    - respond: "The word is {{ printed.text }}."

scoring:
  checks:
    - name: it used the shell
      calls: {includes: [terminal.run]}
    - name: it says the word
      response: {contains: "{{ word }}"}
