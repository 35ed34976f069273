# yaml-language-server: $schema=../../schemas/spec.schema.json
version: 1
name: memory-graph
description: The agent moves a person to another team in the memory MCP server's knowledge graph.

images:
  memory:
    base: node
    npm: ["@modelcontextprotocol/server-memory@2026"]

sandboxes:
  env:
    image: memory
    services:
      memory:
        # The server resolves a relative path against its own package, hence $PWD.
        run: MEMORY_FILE_PATH="$PWD/memory.jsonl" exec mcp-server-memory
        mcp: stdio
  agent: {}

seed:
  - sandbox: env
    write: memory.jsonl
    text: |
      {"type": "entity", "name": "Ada", "entityType": "person", "observations": ["Writes Rust"]}
      {"type": "entity", "name": "Ben", "entityType": "person", "observations": ["Writes Go"]}
      {"type": "entity", "name": "Billing", "entityType": "team", "observations": []}
      {"type": "entity", "name": "Search", "entityType": "team", "observations": []}
      {"type": "relation", "from": "Ada", "to": "Billing", "relationType": "member_of"}
      {"type": "relation", "from": "Ben", "to": "Billing", "relationType": "member_of"}

# Read from the file, so the grade does not rest on what the server says.
state:
  graph: {sandbox: env, read: memory.jsonl, format: jsonl}

prompt: Ada has left her team and joined Search. Update the knowledge graph, and say which team she left.

agent:
  sandbox: agent
  tools: [memory.read_graph, memory.search_nodes, memory.create_relations, memory.delete_relations]
  timeout: 2m
  plan:
    - call: memory.read_graph
    - call: memory.delete_relations
      args: {relations: [{from: Ada, to: Billing, relationType: member_of}]}
    - call: memory.create_relations
      args: {relations: [{from: Ada, to: Search, relationType: member_of}]}
    - respond: Ada left Billing and is now in Search.

scoring:
  checks:
    - name: Ada is in Search and no other team
      weight: 2
      state:
        of: graph
        path: $[?@.from == 'Ada' && @.relationType == 'member_of'].to
        equals: [Search]
    - name: the reply names her old team
      response: {contains: Billing}

verify:
  - name: the rest of the graph is untouched
    state: {of: graph, changed_only: ["$[?@.from == 'Ada']"]}
