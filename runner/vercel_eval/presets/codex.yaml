description: OpenAI's Codex CLI
version: 0.177.3
install:
  npm: ["@openai/codex@{{ version }}"]
command:
  speaks: [responses]
  run: |
    set -e
    # Codex does not set up its helper programs in a temporary folder.
    export CODEX_HOME="$HOME/.codex-${STATE_DIR##*/}"
    mkdir -p "$CODEX_HOME"
    cp "$SYSTEM_FILE" "$CODEX_HOME/AGENTS.md"
    [ ! -d "$SKILLS_DIR" ] || { mkdir -p "$HOME/.agents"; cp -R "$SKILLS_DIR/." "$HOME/.agents/skills"; }
    cat > "$CODEX_HOME/config.toml" <<END
    model_provider = "relay"
    web_search = "disabled"
    check_for_update_on_startup = false
    analytics.enabled = false
    [model_providers.relay]
    name = "relay"
    base_url = "$MODEL_URL"
    env_key = "OPENAI_API_KEY"
    wire_api = "responses"
    [mcp_servers.gateway]
    url = "$MCP_URL"
    required = true
    tool_timeout_sec = 86400
    END
    set -- exec
    [ "$TURN" = 1 ] || set -- exec resume --last
    exec "$AGENT_PREFIX/bin/codex" "$@" --model "$MODEL_NAME" --skip-git-repo-check \
      --dangerously-bypass-approvals-and-sandbox - < "$PROMPT_FILE"
  tools:
    - {name: exec_command, as: terminal.run, args: {command: cmd}, failed: &exit '\A(.*\n){0,3}(Process exited with code|Exit code:) -?[1-9]'}
    - {name: shell_command, as: terminal.run, failed: *exit}
    - {name: shell, as: terminal.run, args: {command: command}, failed: *exit}
    - {name: write_stdin, as: terminal.run, args: {command: chars}, matches: {chars: \S}, failed: *exit}
    - {name: view_image, as: files.read, args: {path: path}}
    - {name: apply_patch, as: files.write, matches: {input: '^\*\*\* (?:Add File|Move to): (?P<path>.*\S)'}, failed: &rejected '\A(?![\s\S]*Success\.)'}
    - {name: apply_patch, as: files.edit, matches: {input: '^\*\*\* (?:Update|Delete) File: (?P<path>.*\S)'}, failed: *rejected}
