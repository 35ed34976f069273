version: 1
name: items-reuse
description: The agent adds one item to a seeded list through MCP.
vars:
  item: vercel-review-complete

images:
  items:
    base: python
    pip: ["mcp>=2,<3"]
    copy: {server.py: ../specs/items_server.py}

sandboxes:
  env:
    image: items
    services:
      items: {run: python server.py items.json, mcp: stdio}
    reset:
      - run: rm -f items.json
  agent: {}

seed:
  - {sandbox: env, write: items.json, json: [starting-item]}

state:
  items: {sandbox: env, read: items.json}

prompt: "Add {{ item }} to the list, then tell me what is on it."

agent:
  sandbox: agent
  plan:
    - {call: items.add_item, args: {name: "{{ item }}"}}
    - {call: items.list_items, save: listing}
    - respond: "{{ listing.text }}"

scoring:
  checks:
    - name: reply names both items
      response: {contains: [starting-item, "{{ item }}"]}

verify:
  - name: exact final state
    state: {of: items, equals: [starting-item, "{{ item }}"]}
