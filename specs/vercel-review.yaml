# yaml-language-server: $schema=../schemas/spec.schema.json
version: 1
name: vercel-review
description: The agent adds one item to a SQLite list through MCP.
vars:
  item: vercel-review-complete

images:
  items:
    base: python
    pip: ["mcp>=2,<3"]
    copy: {server.py: ./vercel-review/server.py}
    builder: {cpu: 2, memory: 4GB}

sandboxes:
  env:
    image: items
    services:
      items: {run: python server.py, mcp: stdio}
  agent: {}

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

prompt: "Add {{ item }} to the list, then tell me what is on it."

agent:
  sandbox: agent
  tools: ["items.*", "!items.reset"]
  timeout: 2m
  plan:
    - {call: items.add_item, args: {name: "{{ item }}"}}
    - {call: items.list_items, save: listing}
    - respond: "{{ listing.text }}"

scoring:
  checks:
    - name: reply names both items
      response: {contains: [starting-item, "{{ item }}"]}
    - name: used the tool
      weight: 2
      calls: {includes: [{tool: items.add_item, args: {name: "{{ item }}"}}]}

verify:
  - name: exact final state
    state: {of: items, equals: [starting-item, "{{ item }}"]}
