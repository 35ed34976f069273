description: Google's Gemini CLI
version: 0.72.0
install:
  npm: ["@google/gemini-cli@{{ version }}"]
  check: 'HOME=$PWD "$AGENT_PREFIX/bin/gemini" --version'
command:
  speaks: [gemini]
  skills_env: SKILLS_DIR
  any_model: true # it picks other models for side requests and sub-agents
  run: |
    set -e
    export GEMINI_CLI_HOME="$STATE_DIR/gemini"
    home=$GEMINI_CLI_HOME/.gemini
    mkdir -p "$home/policies" "$home/commands"
    cp "$SYSTEM_FILE" "$home/GEMINI.md"
    [ ! -d "$SKILLS_DIR" ] || cp -R "$SKILLS_DIR/." "$home/skills"
    cat > "$home/settings.json" <<END
    {
      "security": {"auth": {"selectedType": "gemini-api-key"} },
      "mcpServers": {"gateway": {"httpUrl": "$MCP_URL", "timeout": 86400000} },
      "tools": {"shell": {"enableInteractiveShell": false} },
      "context": {"fileName": ["GEMINI.md", "AGENTS.md"]},
      "experimental": {"directWebFetch": true},
      "advanced": {"ignoreLocalEnv": true},
      "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
      "privacy": {"usageStatisticsEnabled": false},
      "telemetry": {"enabled": false}
    }
    END
    # Web search runs at the provider, where the relay does not allow it.
    cat > "$home/policies/eval.toml" <<'END'
    [[rule]]
    toolName = "google_web_search"
    decision = "deny"
    priority = 100
    END
    # Gemini CLI kills its background jobs when it ends.
    [ -z "$KEEP_PROCESSES" ] || cat >> "$home/policies/eval.toml" <<'END'
    [[rule]]
    toolName = "run_shell_command"
    argsPattern = '"is_background":true'
    decision = "deny"
    priority = 100
    denyMessage = "is_background is off here. Use: nohup COMMAND > LOG 2>&1 &"
    END
    # Bash runs this file before each command, in place of the task's own.
    export TASK_BASH_ENV="$BASH_ENV" BASH_ENV="$home/task-env.sh"
    echo 'eval "$TASK_ENV"; BASH_ENV=$TASK_BASH_ENV; [ -z "$BASH_ENV" ] || . "$BASH_ENV"' > "$BASH_ENV"
    # With --skip-trust, Gemini CLI reads a repository's instructions and still ignores its settings.
    set -- --model "$MODEL_NAME" --approval-mode yolo --skip-trust --allowed-mcp-server-names gateway
    [ "$TURN" = 1 ] || set -- "$@" --resume latest
    # Gemini CLI rewrites a prompt that has `@` or `/`, but not what a custom command prints.
    echo "prompt = '!{cat \"$PROMPT_FILE\"}'" > "$home/commands/eval-prompt.toml"
    exec "$AGENT_PREFIX/bin/gemini" "$@" --prompt /eval-prompt
  env:
    GEMINI_CLI_NO_RELAUNCH: "true"
  tools:
    - name: run_shell_command
      as: terminal.run
      args: {background: is_background}
      failed: '\n(Exit Code|Signal): .*\n(Background PIDs: .*\n)?Process Group PGID: \d+\n.*\s*\Z'
    - {name: read_file, as: files.read, args: {path: file_path}}
    - {name: write_file, as: files.write, args: {path: file_path, text: content}}
    - {name: replace, as: files.edit, args: {path: file_path, old: old_string, new: new_string}}
    - {name: grep_search, as: files.search, args: {path: dir_path}}
    - {name: glob, as: files.search, args: {path: dir_path}}
    - {name: list_directory, as: files.search, args: {path: dir_path}}
