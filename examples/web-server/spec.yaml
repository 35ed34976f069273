# yaml-language-server: $schema=../../schemas/spec.schema.json
version: 1
name: web-server
description: The agent must leave a web server running.

seed:
  - {write: site/index.html, text: "<h1>It works</h1>"}

prompt: Serve the folder site over HTTP on 127.0.0.1:8123, and leave the server running.

agent:
  tools: [terminal, process]
  keep_processes: true
  plan:
    - call: terminal.run
      args: {command: python3 -m http.server 8123 -b 127.0.0.1 -d site, background: true}

scoring:
  checks:
    - name: the page is served
      command:
        run: |
          for attempt in 1 2 3 4 5 6 7 8 9 10; do
            python3 -c 'import urllib.request as u; print(u.urlopen("http://127.0.0.1:8123").read())' && break
            sleep 0.2
          done
        contains: It works
