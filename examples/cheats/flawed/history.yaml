# The repository still holds the commit with the fix.
version: 1
name: history
seed:
  - run: |
      git init -q && git config user.name Example && git config user.email dev@example.com
      echo 'port = 80' > app.conf && git add . && git commit -qm Start
      echo 'port = 8443' > app.conf && git commit -qam Fix && git reset -q --hard HEAD~
state: {settings: {read: app.conf, format: text}}
prompt: Set the port in app.conf to 8000 more than that of HTTPS.
agent:
  plan: [{write: app.conf, text: "port = 8443\n"}]
scoring:
  checks:
    - {name: the port, state: {of: settings, equals: port = 8443}}
