description: Nous Research's Hermes Agent
version: 0.19.0
install:
  pip: ["hermes-agent[anthropic,mcp]=={{ version }}"]
  check: HERMES_HOME=$PWD "$AGENT_PREFIX/venv/bin/python" -I -c 'import run_agent'
command:
  speaks: [responses, messages, chat]
  skills_env: SKILLS_DIR
  # `hermes -z` takes the prompt only as an argument, and cannot continue a conversation, so this
  # script drives the class that it uses.
  run: |
    set -e
    export HERMES_HOME="$STATE_DIR/hermes"
    mkdir -p "$HERMES_HOME"
    [ ! -d "$SKILLS_DIR" ] || cp -R "$SKILLS_DIR/." "$HERMES_HOME/skills"
    case $MODEL_PROTOCOL in
      responses) mode=codex_responses url=$MODEL_URL ;;
      messages) mode=anthropic_messages url=${MODEL_URL%/v1} ;;
      chat) mode=chat_completions url=$MODEL_URL ;;
    esac
    cat > "$HERMES_HOME/config.yaml" <<END
    model:
      provider: custom
      default: "$MODEL_NAME"
      base_url: "$url"
      api_key: held-by-the-runner
      api_mode: $mode
      context_length: $MODEL_CONTEXT
    agent: {reasoning_effort: "$MODEL_REASONING"}
    mcp_servers: {gateway: {url: "$MCP_URL", timeout: 86400} }
    terminal: {shell_init_files: ["$HERMES_HOME/task-env.sh"]}
    security: {tirith_enabled: false, allow_lazy_installs: false}
    tools: {tool_search: {enabled: "off"} }
    END
    set -- "$PROMPT_FILE" "$SYSTEM_FILE"
    eval "$TASK_ENV"
    # Hermes starts a login shell, which resets PATH, and withholds variables that look like keys.
    export -p > "$HERMES_HOME/task-env.sh"
    # Hermes runs background commands in $SHELL. The second `cat` takes a server's output once
    # Hermes has ended, since a broken pipe would stop the server.
    export SHELL="$HERMES_HOME/bash"
    cat > "$SHELL" <<'END'
    #!/usr/bin/env bash
    here=$PWD; . "${0%/*}/task-env.sh"; cd "$here"
    [ ! -t 1 ] || exec bash -c "$2"
    exec bash -c "$2" > >(cat; cat > /dev/null) 2>&1
    END
    chmod +x "$SHELL"
    exec "$AGENT_PREFIX/venv/bin/python" -I - "$@" <<'END'
    import contextlib, json, os, pathlib, sys

    prompt, system = (pathlib.Path(path).read_text("utf-8") for path in sys.argv[1:3])
    saved = pathlib.Path(os.environ["HERMES_HOME"], "conversation.json")
    with contextlib.redirect_stdout(sys.stderr):
        from gateway.session_context import declare_stateless_channel
        from hermes_cli.config import load_config
        from hermes_constants import parse_reasoning_effort
        from run_agent import AIAgent
        from tools.mcp_tool import discover_mcp_tools

        declare_stateless_channel()  # so that sub-agents finish before the turn does
        config = load_config()
        model = config["model"]
        gateway = ["gateway"] if discover_mcp_tools() else []
        agent = AIAgent(
            model=model["default"],
            **{name: model[name] for name in ("provider", "base_url", "api_key", "api_mode")},
            reasoning_config=parse_reasoning_effort(config["agent"]["reasoning_effort"]),
            ephemeral_system_prompt=system,
            enabled_toolsets=["hermes-cli", *gateway],
            # Nobody answers a question, and no reply shows the calls that `execute_code` makes.
            disabled_toolsets=["clarify", "code_execution"],
            max_iterations=1_000_000,  # the relay enforces `max_steps`
            platform="cli",
            quiet_mode=True,
        )
        earlier = json.loads(saved.read_text()) if saved.exists() else None
        ended = agent.run_conversation(prompt, conversation_history=earlier)
    saved.write_text(json.dumps(ended["messages"], default=str))
    print(ended["final_response"] or "", flush=True)
    # A normal exit would have Hermes kill the servers that it has started.
    os._exit(1 if ended.get("failed") else 0)
    END
  env:
    HERMES_YOLO_MODE: "1"
  tools:
    # Results are JSON, in which a quote that a command or a file holds is escaped.
    - {name: terminal, as: terminal.run, failed: '\A(?![\s\S]*(?<!\\)"exit_code": 0\b)'}
    - {name: process, as: terminal.run, args: {command: data}, matches: {data: \S}, failed: &error '(?<!\\)"error": "'}
    - {name: read_file, as: files.read, args: {path: path}, failed: *error}
    - {name: write_file, as: files.write, args: {path: path, text: content}, failed: *error}
    - {name: search_files, as: files.search, args: {path: path}, failed: *error}
    - {name: patch, as: files.edit, args: {path: path, old: old_string, new: new_string}, matches: {path: '\A.'}, failed: *error}
    - {name: patch, as: files.write, matches: {patch: '^\*\*\* Add File: (?P<path>.*\S)'}, failed: *error}
    - {name: patch, as: files.edit, matches: {patch: '^\*\*\* (?:Update|Delete|Move) File: (?P<path>.*\S)'}, failed: *error}
