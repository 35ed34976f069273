# yaml-language-server: $schema=../../schemas/spec.schema.json
version: 1
name: web-app
description: A client, a web app and PostgreSQL in three sandboxes. The agent can reach only the app.

vars: {title: Water the plants}

images:
  postgres:
    apt: [postgresql]
    copy: {postgres.sh: ../items-postgres/postgres.sh, app.py: app.py}

x-database: &database {PGHOST: 127.0.0.1, PGUSER: tasks, PGDATABASE: postgres}

sandboxes:
  data:
    image: postgres
    env: *database
    services:
      db:
        run: [sh, postgres.sh]
        user: postgres # PostgreSQL refuses to run as root
        port: 5432
        ready: {run: psql -X -c "SELECT 1"}
  app:
    image: postgres
    env: *database
    reach: [data.db]
    services:
      web: {run: python3 app.py, port: 8000}
  agent:
    image: postgres # it has psql, and no way to the database
    reach: [app.web]

seed:
  - sandbox: data
    run: psql -X -c "CREATE TABLE tasks (title text); INSERT INTO tasks VALUES ('Feed the cat')"

state:
  tasks:
    sandbox: data
    run: psql -XAt -c "SELECT json_agg(title ORDER BY title) FROM tasks"

prompt: |
  The to-do app at $URL_WEB lists its tasks at /tasks, and adds one if you post its title there.
  Add "{{ title }}".

agent:
  tools: [terminal]
  plan:
    - run:
        - python3
        - -c
        - import os, sys, urllib.request as r; r.urlopen(os.environ["URL_WEB"] + "/tasks", sys.argv[1].encode())
        - "{{ title }}"
    - respond: Added.

scoring:
  checks:
    - name: the database holds both tasks
      state: {of: tasks, equals: [Feed the cat, "{{ title }}"], unordered: true}
