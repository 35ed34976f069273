# yaml-language-server: $schema=../schemas/spec.schema.json
extends: shared/items.yaml
name: vercel-review
description: The agent adds one item to a SQLite list through MCP.

images:
  items:
    copy: {server.py: ./vercel-review/server.py}
    builder: {cpu: 2, memory: 4GB}

sandboxes:
  env:
    services:
      items: {run: python server.py, mcp: stdio}

seed:
  - {call: items.add_item, args: {name: starting-item}}

state:
  items:  # straight from the database, not through the server
    sandbox: env
    run:
      - python
      - -c
      - |
        import json, sqlite3
        rows = sqlite3.connect("items.db").execute("SELECT name FROM items ORDER BY id")
        print(json.dumps([name for (name,) in rows]))

agent:
  tools: ["items.*", "!items.reset"]
  timeout: 2m

scoring:
  checks:
    - name: used the tool
      weight: 2
      calls: {includes: [{tool: items.add_item, args: {name: "{{ item }}"}}]}
