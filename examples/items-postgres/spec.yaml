# yaml-language-server: $schema=../../schemas/spec.schema.json
version: 1
name: items-postgres
description: An agent program adds an item through an MCP server, and is graded on what PostgreSQL then holds.

vars: {item: vercel-review-complete}

images:
  items:
    base: python
    apt: [postgresql]
    pip: ["mcp>=2,<3", "psycopg[binary]"]
    copy: {agent.py: agent.py, server.py: server.py, postgres.sh: postgres.sh}
    builder: {cpu: 4, memory: 8GB}

sandboxes:
  env:
    image: items
    cpu: 4
    memory: 8GB
    network: none
    env: {PGHOST: 127.0.0.1, PGUSER: items, PGDATABASE: postgres}
    services:
      db:
        run: [sh, postgres.sh]
        user: postgres # PostgreSQL refuses to run as root
        ready: {run: 'psql -X -p "$PORT_DB" -c "SELECT 1"'}
      items:
        run: python server.py
        after: [db]
        mcp: {path: /mcp}
  agent:
    image: items
    cpu: 2
    memory: 4GB
    network: none

seed:
  - sandbox: env
    run: psql -X -p "$PORT_DB" -c "CREATE TABLE items (id serial PRIMARY KEY, name text NOT NULL)"
  - {call: items.add_item, args: {name: starting-item}}

state:
  # Straight from the database, so the grade does not rest on what the server reports.
  items:
    sandbox: env
    run: psql -XAt -p "$PORT_DB" -c "SELECT coalesce(json_agg(name ORDER BY id), '[]') FROM items"

prompt: Add an item named "{{ item }}", and leave the other items as they are.

agent:
  command: {run: python agent.py}
  # The reference solution, for `--agent plan`.
  plan:
    - {call: items.add_item, args: {name: "{{ item }}"}}
    - {call: items.list_items}
    - respond: Added {{ item }}.

scoring:
  checks:
    - name: the database holds exactly the two items
      state: {of: items, equals: [starting-item, "{{ item }}"]}
    - name: the answer names the item
      response: {contains: "{{ item }}"}
