# yaml-language-server: $schema=../../schemas/spec.schema.json
version: 1
name: claude-code
description: Claude Code adds one item to a list through MCP.
secrets: [ANTHROPIC_API_KEY]

images:
  items:
    base: python
    copy: {server.py: ./server.py}
  cli:
    base: node
    npm: ["@anthropic-ai/claude-code@2.1.358"]

sandboxes:
  env:
    image: items
    services:
      items: {run: python server.py, mcp: stdio}
  agent:
    image: cli
    # Vercel's firewall adds the key. README.md has the lines for the local and docker backends.
    network: [api.anthropic.com]
    broker: {api.anthropic.com: {x-api-key: "{{ secrets.ANTHROPIC_API_KEY }}"}}
    env: {ANTHROPIC_API_KEY: placeholder}

seed:
  - {sandbox: env, write: items.json, json: [quince]}

state:
  items: {sandbox: env, read: items.json}

prompt: Use the add_item tool to add "pear" to the list, then tell me what is on it.

agent:
  sandbox: agent
  timeout: 5m
  command:
    # Tools are allowed by name, which works as root too. mcp__gateway is every tool of the gateway.
    run: |
      claude --print --output-format text --no-session-persistence \
        --mcp-config "$MCP_CONFIG" --strict-mcp-config \
        --permission-mode dontAsk --allowedTools mcp__gateway,Bash,Read,Edit,Write \
        < "$PROMPT_FILE"
    env:
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
      DISABLE_AUTOUPDATER: "1"
  plan:
    - {call: items.add_item, args: {name: pear}, save: added}
    - respond: "The list is now {{ added.text }}"

scoring:
  checks:
    - name: the item was added once
      state: {of: items, equals: [quince, pear]}
    - name: the reply names both items
      response: {contains: [quince, pear]}
