"""The gateway as a client: it connects to the MCP servers of services and of remote hosts."""
