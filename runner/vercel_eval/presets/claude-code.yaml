description: Anthropic's Claude Code
version: 2.1.358
install:
  npm: ["@anthropic-ai/claude-code@{{ version }}"]
  check: '"$AGENT_PREFIX/bin/claude" --version'
command:
  speaks: [messages]
  skills_env: SKILLS_DIR
  any_model: true # a repository's settings can rename a model in several ways
  run: |
    set -e
    export CLAUDE_CONFIG_DIR="$STATE_DIR/claude"
    [ ! -d "$SKILLS_DIR" ] || { mkdir -p "$CLAUDE_CONFIG_DIR"; cp -R "$SKILLS_DIR/." "$CLAUDE_CONFIG_DIR/skills"; }
    # Claude Code skips an AGENTS.md that is beside a CLAUDE.md, and older versions skip any.
    if printf '%s\n' "$AGENT_FILES" | grep -qxF AGENTS.md; then
      mkdir -p "$CLAUDE_CONFIG_DIR"
      echo "@$PWD/AGENTS.md" | sed 's/ /\\ /g' > "$CLAUDE_CONFIG_DIR/CLAUDE.md"
    fi
    # Claude Code runs this file before each command.
    export CLAUDE_ENV_FILE="$STATE_DIR/task-env.sh"
    echo 'eval "$TASK_ENV"' > "$CLAUDE_ENV_FILE"
    # The relay serves one model, so errands and sub-agents must ask for that one too.
    for role in DEFAULT_HAIKU DEFAULT_SONNET DEFAULT_OPUS DEFAULT_FABLE SMALL_FAST; do
      export "ANTHROPIC_${role}_MODEL=$MODEL_NAME"
    done
    export CLAUDE_CODE_SUBAGENT_MODEL="$MODEL_NAME"
    # Claude Code waits for its background jobs and then kills them. Without them, a model uses `&`.
    [ -z "$KEEP_PROCESSES" ] || export CLAUDE_CODE_DISABLE_BACKGROUND_TASKS=1
    set -- --print --model "$MODEL_NAME" --permission-mode bypassPermissions
    set -- "$@" --mcp-config "$MCP_CONFIG" --strict-mcp-config
    # WebSearch runs at the provider, where the relay does not allow it.
    set -- "$@" --disallowedTools WebSearch
    [ "$TURN" = 1 ] || set -- "$@" --continue
    [ ! -s "$SYSTEM_FILE" ] || set -- "$@" --append-system-prompt-file "$SYSTEM_FILE"
    case $MODEL_REASONING in
      "") ;;
      # A model that cannot stop thinking then thinks as little as it can.
      none) export MAX_THINKING_TOKENS=0; set -- "$@" --effort low ;;
      minimal) set -- "$@" --effort low ;;
      *) set -- "$@" --effort "$MODEL_REASONING" ;;
    esac
    # A prompt that begins with a slash would be taken for a command.
    sed '1s|^/| /|' "$PROMPT_FILE" > "$STATE_DIR/text.txt"
    exec "$AGENT_PREFIX/bin/claude" "$@" < "$STATE_DIR/text.txt"
  env:
    IS_SANDBOX: "1" # without it, root may not skip the permission prompts
    CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST: "1" # a repository's settings cannot name another address
    CLAUDE_CODE_SUBAGENT_MODEL_FORCE: "1" # nor can its sub-agents name another model
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
    DISABLE_AUTOUPDATER: "1"
    ENABLE_TOOL_SEARCH: "false"
  tools:
    - {name: Bash, as: terminal.run, args: {background: run_in_background}}
    - {name: Monitor, as: terminal.run}
    - {name: Read, as: files.read, args: {path: file_path}}
    - {name: Write, as: files.write, args: {path: file_path, text: content}}
    - {name: Edit, as: files.edit, args: {path: file_path, old: old_string, new: new_string}}
    - {name: NotebookEdit, as: files.edit, args: {path: notebook_path, new: new_source}}
    - {name: Grep, as: files.search, args: {path: path}}
    - {name: Glob, as: files.search, args: {path: path}}
