# yaml-language-server: $schema=../../schemas/spec.schema.json
version: 1
name: codex
description: Codex adds one item to a list through MCP.
secrets: [OPENAI_API_KEY]

images:
  items:
    base: python
    copy: {server.py: ./server.py}
  cli:
    base: node
    npm: ["@openai/codex@0.177.3"]

sandboxes:
  env:
    image: items
    services:
      items: {run: python server.py, mcp: stdio}
  agent:
    image: cli
    # Vercel's firewall adds the key. README.md has the lines for the local and docker backends.
    network: [api.openai.com]
    broker: {api.openai.com: {Authorization: "Bearer {{ secrets.OPENAI_API_KEY }}"}}
    env: {CODEX_API_KEY: placeholder}

seed:
  - {sandbox: env, write: items.json, json: [quince]}

state:
  items: {sandbox: env, read: items.json}

prompt: Use the add_item tool to add "pear" to the list, then tell me what is on it.

agent:
  sandbox: agent
  timeout: 5m
  command:
    # Codex is already in a sandbox, so its own is off. It prints progress to stderr and the answer to stdout.
    run: |
      set -e
      export CODEX_HOME="$HOME/.codex"
      mkdir -p "$CODEX_HOME"
      cat > "$CODEX_HOME/config.toml" <<EOF
      check_for_update_on_startup = false
      analytics.enabled = false
      [mcp_servers.gateway]
      url = "$MCP_URL"
      required = true
      EOF
      codex exec --strict-config --ephemeral --skip-git-repo-check \
        --dangerously-bypass-approvals-and-sandbox - < "$PROMPT_FILE"
  plan:
    - {call: items.add_item, args: {name: pear}, save: added}
    - respond: "The list is now {{ added.text }}"

scoring:
  checks:
    - name: the item was added once
      state: {of: items, equals: [quince, pear]}
    - name: the reply names both items
      response: {contains: [quince, pear]}
