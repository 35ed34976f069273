# Two agents that differ only in the skill. They need ANTHROPIC_API_KEY.
baseline: plain
agents:
  plain: {use: claude-code, model: "anthropic:claude-sonnet-5-6"}
  skilled: {use: claude-code, model: "anthropic:claude-sonnet-5-6", skills: ./skills}
