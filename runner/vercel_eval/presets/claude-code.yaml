description: Anthropic's Claude Code
version: 2.1.358
install:
  npm: ["@anthropic-ai/claude-code@{{ version }}"]
command:
  speaks: [messages]
  run: |
    export CLAUDE_CONFIG_DIR="$STATE_DIR/claude"
    [ ! -d "$SKILLS_DIR" ] || { mkdir -p "$CLAUDE_CONFIG_DIR"; cp -R "$SKILLS_DIR/." "$CLAUDE_CONFIG_DIR/skills"; }
    # The relay serves one model, so errands and sub-agents must ask for that one too.
    for role in DEFAULT_HAIKU DEFAULT_SONNET DEFAULT_OPUS SMALL_FAST; do
      export "ANTHROPIC_${role}_MODEL=$MODEL_NAME"
    done
    export CLAUDE_CODE_SUBAGENT_MODEL="$MODEL_NAME"
    set -- --print --model "$MODEL_NAME" --permission-mode bypassPermissions
    set -- "$@" --mcp-config "$MCP_CONFIG" --strict-mcp-config
    [ "$TURN" = 1 ] || set -- "$@" --continue
    [ ! -s "$SYSTEM_FILE" ] || set -- "$@" --append-system-prompt-file "$SYSTEM_FILE"
    case $MODEL_REASONING in
      "") ;;
      none) export MAX_THINKING_TOKENS=0 ;;
      minimal) set -- "$@" --effort low ;;
      *) set -- "$@" --effort "$MODEL_REASONING" ;;
    esac
    exec "$AGENT_PREFIX/bin/claude" "$@" < "$PROMPT_FILE"
  env:
    IS_SANDBOX: "1" # without it, root may not skip the permission prompts
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
    DISABLE_AUTOUPDATER: "1"
    ENABLE_TOOL_SEARCH: "false"
  tools:
    - {name: Bash, as: terminal.run}
    - {name: Monitor, as: terminal.run}
    - {name: Read, as: files.read, args: {path: file_path}}
    - {name: Write, as: files.write, args: {path: file_path, text: content}}
    - {name: Edit, as: files.edit, args: {path: file_path, old: old_string, new: new_string}}
    - {name: NotebookEdit, as: files.edit, args: {path: notebook_path, new: new_source}}
    - {name: Grep, as: files.search, args: {path: path}}
    - {name: Glob, as: files.search, args: {path: path}}
