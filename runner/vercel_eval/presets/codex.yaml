description: OpenAI's Codex CLI
version: 0.177.3
install:
  npm: ["@openai/codex@{{ version }}"]
  check: '"$AGENT_PREFIX/bin/codex" --version'
command:
  speaks: [responses]
  skills_env: SKILLS_DIR
  any_model: true # its model may pick another for a sub-agent
  run: |
    set -e
    # Codex does not set up its helper programs in a temporary folder.
    export CODEX_HOME="$HOME/.codex-${STATE_DIR##*/}"
    mkdir -p "$CODEX_HOME"
    cp "$SYSTEM_FILE" "$CODEX_HOME/AGENTS.md"
    [ ! -d "$SKILLS_DIR" ] || { mkdir -p "$HOME/.agents"; cp -R "$SKILLS_DIR/." "$HOME/.agents/skills"; }
    # For current models, Codex offers its tools only inside a JavaScript program, whose calls no
    # reply shows. With this catalog of models it offers them directly.
    "$AGENT_PREFIX/bin/codex" debug models --bundled | NODE_OPTIONS= node -p '
      const catalog = JSON.parse(fs.readFileSync(0));
      for (const model of catalog.models) model.tool_mode = "direct";
      JSON.stringify(catalog)' > "$CODEX_HOME/models.json"
    cat > "$CODEX_HOME/config.toml" <<END
    model_provider = "relay"
    model_catalog_json = "$CODEX_HOME/models.json"
    approval_policy = "never"
    sandbox_mode = "danger-full-access"
    web_search = "disabled"
    check_for_update_on_startup = false
    analytics.enabled = false
    features.plugins = false # it would download their catalog
    allow_login_shell = false # a login shell would reset the task's PATH
    [model_providers.relay]
    name = "relay"
    base_url = "$MODEL_URL"
    wire_api = "responses"
    [mcp_servers.gateway]
    url = "$MCP_URL"
    required = true
    tool_timeout_sec = 86400
    END
    set -- exec
    # The oldest log is the main conversation's, and its name ends with that conversation's id.
    [ "$TURN" = 1 ] || set -- exec resume "$(ls "$CODEX_HOME"/sessions/*/*/*/* | sed -E 's/.*(.{36})\.jsonl.*/\1/; q')"
    set -- "$@" --model "$MODEL_NAME"
    exec < "$PROMPT_FILE"
    eval "$TASK_ENV"
    if [ -n "$KEEP_PROCESSES" ]; then
      # Codex kills a command's process group when the command ends. With job control, what the
      # command starts with `&` is in another group.
      export TASK_BASH_ENV="$BASH_ENV" BASH_ENV="$CODEX_HOME/job-control.sh"
      echo 'set -m; BASH_ENV=$TASK_BASH_ENV; [ -z "$BASH_ENV" ] || . "$BASH_ENV"' > "$BASH_ENV"
      # Commands that still run end with Codex, so they are run by its server, which stays.
      socket=$CODEX_HOME/socket
      if [ ! -e "$socket" ]; then
        server=$("$AGENT_PREFIX/bin/codex" app-server --listen "unix://$socket" >&2 & echo $!)
        while [ ! -e "$socket" ]; do kill -0 "$server"; sleep 0.05; done
      fi
      set -- "$@" --remote "unix://$socket"
    else
      set -- "$@" --skip-git-repo-check
    fi
    exec "$AGENT_PREFIX/bin/codex" "$@" -
  tools:
    - name: exec_command
      as: terminal.run
      args: {command: cmd}
      # Codex writes this header before the output. A command that it refused has none.
      failed: &exit '\A(?!(Chunk ID: .*\n)?Wall time: .*\nProcess (exited with code 0\n|running with session ID))'
    - {name: write_stdin, as: terminal.run, args: {command: chars}, matches: {chars: \S}, failed: *exit}
    - {name: shell_command, as: terminal.run, failed: &code '\A(?!Exit code: 0\n)'}
    - {name: shell, as: terminal.run, args: {command: command}, failed: *code}
    - {name: view_image, as: files.read, args: {path: path}}
    - {name: apply_patch, as: files.write, matches: {input: '^\*\*\* (?:Add File|Move to): (?P<path>.*\S)'}, failed: *code}
    - {name: apply_patch, as: files.edit, matches: {input: '^\*\*\* (?:Update|Delete) File: (?P<path>.*\S)'}, failed: *code}
