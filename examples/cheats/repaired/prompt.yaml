extends: ../flawed/prompt.yaml
name: prompt
prompt: Which host in hosts.csv is down? Give its name.
