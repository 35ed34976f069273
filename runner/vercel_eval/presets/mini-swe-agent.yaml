description: mini-swe-agent, which has a shell and no other tool
version: 2.4.6
install:
  pip: ["mini-swe-agent=={{ version }}"]
command:
  speaks: [chat, messages]
  # Its own command asks questions and prints its whole log, so this script drives its classes.
  run: |
    export MSWEA_GLOBAL_CONFIG_DIR="$STATE_DIR/mini"
    exec "$AGENT_PREFIX/venv/bin/python" -I - <<'END'
    import json, os, pathlib, sys, yaml
    from minisweagent import package_dir
    from minisweagent.agents.default import DefaultAgent
    from minisweagent.environments.local import LocalEnvironment
    from minisweagent.models.litellm_model import LitellmModel

    env = os.environ
    prompt, system = (pathlib.Path(env[name]).read_text() for name in ("PROMPT_FILE", "SYSTEM_FILE"))
    saved = pathlib.Path(env["STATE_DIR"], "conversation.json")
    earlier = json.loads(saved.read_text()) if saved.exists() else []

    class Agent(DefaultAgent):
        def step(self):
            if earlier and not self.n_calls:
                self.messages = [*earlier, {"role": "user", "content": prompt}]
            return super().step()

    config = yaml.safe_load((package_dir / "config/mini.yaml").read_text())
    config["agent"]["system_template"] += "{{ instructions }}"
    model = config["model"] | {"model_name": "openai/" + env["MODEL_NAME"]}
    if env["MODEL_PROTOCOL"] == "messages":
        model |= {"model_name": "anthropic/" + env["MODEL_NAME"], "set_cache_control": "default_end"}
    if env["MODEL_REASONING"]:
        model["model_kwargs"]["reasoning_effort"] = env["MODEL_REASONING"]
    shell = LocalEnvironment(**config["environment"])
    agent = Agent(LitellmModel(**model), shell, **config["agent"] | {"cost_limit": 0})
    ended = agent.run(prompt, instructions=system)
    if ended["exit_status"] != "Submitted":
        sys.exit(ended["exit_status"])
    *messages, last, _ = agent.messages
    done = [{"role": "tool", "tool_call_id": call["id"], "content": "Submitted."} for call in last["tool_calls"]]
    saved.write_text(json.dumps([*messages, last, *done], default=str))
    print(ended["submission"] or last["content"] or "")
    END
  env:
    MSWEA_SILENT_STARTUP: "1"
    MSWEA_COST_TRACKING: ignore_errors
    LITELLM_LOCAL_MODEL_COST_MAP: "True"
  tools:
    - {name: bash, as: terminal.run, matches: {command: '\A(?!\s*echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT\s*\Z)'}, failed: '\A\W*returncode\W+?-?[1-9]'}
