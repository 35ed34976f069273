"""The gateway as an MCP server, for agents that are programs in a sandbox."""
