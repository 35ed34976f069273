# yaml-language-server: $schema=../../schemas/spec.schema.json
agents:
  bare:
    model: &granite {id: "openai-chat:granite", max_steps: 8, max_output_tokens: 300}
  small-program:
    install: {copy: {bin/small-agent: ./small_agent.py}}
    command:
      run: small-agent
      model: *granite
      tools: [{name: shell, as: terminal.run, failed: ^exit code}]
