description: OpenCode
version: 1.19.5
install:
  # Its skill and search tools need ripgrep, which it would otherwise download during the task.
  npm: ["opencode-ai@{{ version }}", "@vscode/ripgrep@1.18.0"]
  run: ["cp npm/lib/node_modules/@vscode/ripgrep/node_modules/@vscode/ripgrep-*/bin/rg bin/"]
  check: 'HOME=$PWD "$AGENT_PREFIX/bin/opencode" --version'
command:
  speaks: [responses, messages, chat]
  skills_env: SKILLS_DIR
  run: |
    set -e
    export OPENCODE_DB="$STATE_DIR/opencode.db"
    [ ! -d "$SKILLS_DIR" ] || { mkdir -p "$HOME/.config/opencode"; cp -R "$SKILLS_DIR/." "$HOME/.config/opencode/skills"; }
    # OpenCode does not report exit codes, so its shell does.
    shell=$(command -v bash || command -v sh)
    cat > "$STATE_DIR/${shell##*/}" <<END
    #!/bin/sh
    "$shell" "\$@" || { code=\$?; printf '\nExit code %s\n' \$code >&2; exit \$code; }
    END
    chmod +x "$STATE_DIR/${shell##*/}"
    case $MODEL_PROTOCOL in
      responses) package=openai ;;
      messages) package=anthropic ;;
      chat) package=openai-compatible ;;
    esac
    reasons=false
    [ -z "$MODEL_REASONING" ] || reasons=true
    model="relay/$MODEL_NAME"
    instructions=$PWD/AGENTS.md
    [ -f "$instructions" ] || instructions=$PWD/CLAUDE.md
    export OPENCODE_CONFIG="$STATE_DIR/opencode.json"
    # A context of 0 means an unknown one.
    cat > "$OPENCODE_CONFIG" <<END
    {
      "enabled_providers": ["relay"],
      "provider": {"relay": {
        "npm": "@ai-sdk/$package",
        "options": {"baseURL": "$MODEL_URL", "apiKey": "none"},
        "models": {"$MODEL_NAME": {"reasoning": $reasons, "limit": {"context": ${MODEL_CONTEXT:-0}, "output": 32000} } }
      } },
      "model": "$model",
      "small_model": "$model",
      "shell": "$STATE_DIR/${shell##*/}",
      "instructions": ["$instructions", "$SYSTEM_FILE"],
      "skills": {"paths": ["$PWD/.opencode/skills"]},
      "mcp": {"gateway": {"type": "remote", "url": "$MCP_URL", "oauth": false, "timeout": 86400000} },
      "snapshot": false,
      "share": "disabled"
    }
    END
    set -- --title task
    [ "$TURN" = 1 ] || set -- --continue
    [ -z "$MODEL_REASONING" ] || set -- "$@" --variant "$MODEL_REASONING"
    exec < "$PROMPT_FILE"
    eval "$TASK_ENV"
    exec "$AGENT_PREFIX/bin/opencode" run --auto --pure "$@"
  env:
    # OpenCode would take a model from a repository's settings, and write to the repository.
    OPENCODE_DISABLE_PROJECT_CONFIG: "1"
    OPENCODE_DISABLE_AUTOUPDATE: "1"
    OPENCODE_DISABLE_MODELS_FETCH: "1"
    OPENCODE_DISABLE_LSP_DOWNLOAD: "1"
  tools:
    - {name: bash, as: terminal.run, failed: '(?m)^(Exit code \d+|</shell_metadata>)\s*\Z'}
    - {name: read, as: files.read, args: {path: filePath}, failed: '\A(?!<path>)'}
    - {name: write, as: files.write, args: {path: filePath, text: content}, failed: '\A(?!Wrote file)'}
    - {name: edit, as: files.edit, args: {path: filePath, old: oldString, new: newString}, failed: '\A(?!Edit applied)'}
    - {name: grep, as: files.search, args: {path: path}}
    - {name: glob, as: files.search, args: {path: path}}
    - {name: apply_patch, as: files.write, matches: {patchText: '^\*\*\* (?:Add File|Move to): (?P<path>.*\S)'}, failed: &rejected '\A(?!Success\.)'}
    - {name: apply_patch, as: files.edit, matches: {patchText: '^\*\*\* (?:Update|Delete) File: (?P<path>.*\S)'}, failed: *rejected}
