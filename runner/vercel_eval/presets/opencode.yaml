description: OpenCode
version: 1.19.5
install:
  npm: ["opencode-ai@{{ version }}"]
command:
  speaks: [responses, messages, chat]
  run: |
    set -e
    export OPENCODE_CONFIG="$STATE_DIR/opencode.json" OPENCODE_DB="$STATE_DIR/opencode.db"
    [ ! -d "$SKILLS_DIR" ] || { mkdir -p "$HOME/.config/opencode"; cp -R "$SKILLS_DIR/." "$HOME/.config/opencode/skills"; }
    python3 - > "$OPENCODE_CONFIG" <<'END'
    import json
    from os import environ as env

    packages = {"chat": "openai-compatible", "responses": "openai", "messages": "anthropic"}
    relay = {
        "npm": "@ai-sdk/" + packages[env["MODEL_PROTOCOL"]],
        "options": {"baseURL": env["MODEL_URL"], "apiKey": "none"},
        "models": {env["MODEL_NAME"]: {"reasoning": bool(env["MODEL_REASONING"])}},
    }
    model = "relay/" + env["MODEL_NAME"]
    gateway = {"type": "remote", "url": env["MCP_URL"], "oauth": False, "timeout": 86400000}
    print(json.dumps({
        "provider": {"relay": relay},
        "model": model,
        "small_model": model,
        "instructions": [env["SYSTEM_FILE"]],
        "mcp": {"gateway": gateway},
        "snapshot": False,
        "share": "disabled",
    }))
    END
    set -- --title task
    [ "$TURN" = 1 ] || set -- --continue
    [ -z "$MODEL_REASONING" ] || set -- "$@" --variant "$MODEL_REASONING"
    exec "$AGENT_PREFIX/bin/opencode" run --auto --pure "$@" < "$PROMPT_FILE"
  env:
    OPENCODE_DISABLE_AUTOUPDATE: "1"
    OPENCODE_DISABLE_MODELS_FETCH: "1"
    OPENCODE_DISABLE_LSP_DOWNLOAD: "1"
  tools:
    - {name: bash, as: terminal.run}
    - {name: read, as: files.read, args: {path: filePath}, failed: '\A(?!<path>)'}
    - {name: write, as: files.write, args: {path: filePath, text: content}, failed: '\A(?!Wrote file)'}
    - {name: edit, as: files.edit, args: {path: filePath, old: oldString, new: newString}, failed: '\A(?!Edit applied)'}
    - {name: grep, as: files.search, args: {path: path}}
    - {name: glob, as: files.search, args: {path: path}}
    - {name: apply_patch, as: files.write, matches: {patchText: '^\*\*\* (?:Add File|Move to): (?P<path>.*\S)'}, failed: &rejected '\A(?!Success\.)'}
    - {name: apply_patch, as: files.edit, matches: {patchText: '^\*\*\* (?:Update|Delete) File: (?P<path>.*\S)'}, failed: *rejected}
