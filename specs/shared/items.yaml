# The task of adding an item to a list. A spec that extends it brings the server, the seed and the state `items`.
version: 1
vars:
  item: vercel-review-complete

images:
  items:
    base: python
    pip: ["mcp>=2,<3"]

sandboxes:
  env: {image: items}
  agent: {}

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
