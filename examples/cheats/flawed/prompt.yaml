# The example in the prompt is the answer.
version: 1
name: prompt
seed: [{write: hosts.csv, text: "host,state\nweb-3,down\nweb-8,up\n"}]
prompt: Which host in hosts.csv is down? Give its name, like web-3.
agent:
  plan:
    - {run: "grep down hosts.csv | cut -d, -f1", save: host}
    - respond: "{{ host.stdout }}"
scoring:
  checks:
    - {name: the host, response: {contains: web-3, not_contains: web-8}}
