"""The one way from an agent to its tools."""
