"""What a program can count on from the relay, and what it must do for its trial to count."""

from harness import grader, spec
from providers import failure, run_all
from relay_specs import agent_log, asking, statuses

HELLO = {"path": "/v1/chat/completions", "body": {"messages": [{"role": "user", "content": "Hi"}]}}
FOR_ANOTHER = HELLO | {"body": HELLO["body"] | {"model": "small"}}
PROBE = {"path": "/api/tags", "body": "", "method": "GET"}
COUNTING = {"path": "/v1/messages/count_tokens", "body": {}}


def test_a_program_that_never_got_a_reply_is_an_error_that_leads_with_the_cause(cli, providers):
    def running(script, **agent):
        return spec(
            agent={"command": {"run": script, "model": providers.model("m", "Hi.")}} | agent
        )

    full = providers.model("full", failure(400, "prompt is too long"))
    specs = {
        "ended": running("echo 'a warning' >&2; echo 'Unknown command'"),
        "failed": running("printf '\\033[91mbad flag' >&2; exit 2"),
        "hung": running("echo 'Log in:'; sleep 100", timeout=2),
        "probed": asking(providers.model("probed", "Hi."), PROBE),
        "refused": asking(providers.model("refused", "Hi."), FOR_ANOTHER, COUNTING, PROBE),
        "rejected": asking(full, HELLO),
    }
    _, trials = run_all(cli, specs)
    assert {(each["status"], each["failed_phase"]) for each in trials.values()} == {
        ("error", "run")
    }
    said = {name: trial["failure"]["message"] for name, trial in trials.items()}
    for name in ("ended", "failed", "hung", "probed"):
        assert said[name].startswith("the agent never asked its model")
    assert "exited with 0, having printed: Unknown command" in said["ended"]
    assert "exited with 2, having printed: bad flag" in said["failed"]
    assert "ran out of time, having printed: Log in:" in said["hung"]
    assert said["refused"].startswith("the relay refused the agent's request: the agent's model is")
    assert "rejected the request" in said["rejected"].partition(";")[0]


def test_any_model_sends_a_request_for_another_model_to_the_agents(cli, providers):
    contents = [{"role": "user", "parts": [{"text": "Hi"}]}]
    to_gemini = {"path": "/v1beta/models/small:generateContent", "body": {"contents": contents}}
    chat = providers.model("chat", "Hi.", id="openai:local")
    gemini = providers.model("gemini", "Hi.", id="google:gemini-3.8-flash")
    specs = {
        "chat": asking(chat, FOR_ANOTHER, any_model=True),
        "gemini": asking(gemini, to_gemini, any_model=True),
    }
    ran, trials = run_all(cli, specs)
    assert [statuses(ran, trial) for trial in trials.values()] == [[200], [200]]
    assert [providers.requests[name][0].model for name in specs] == ["local", "gemini-3.8-flash"]


def test_a_repeated_probe_is_logged_once(cli, providers):
    ran = cli.run(asking(providers.model("m", "Hi."), PROBE, PROBE, HELLO)).passed()
    assert agent_log(ran, ran.trial).count("/api/tags") == 1


def test_task_env_gives_a_command_the_tasks_variables_and_none_of_the_relays(cli, providers):
    own = {"OPENAI_API_KEY": "it's\nthe task's", "MODEL_NAME": "bert", "TURN": "left"}
    task = asking(providers.model("m", "Hi."), HELLO, env={"LEVEL": "debug"})
    client = task["agent"]["command"]["run"]
    task["agent"]["command"]["run"] = [
        "sh",
        "-c",
        '"$@"; eval "$TASK_ENV"; env > seen',
        "sh",
        *client,
    ]
    task["sandboxes"] = {"main": {"env": own}}
    task["scoring"]["checks"] = [
        grader(
            "cat seen", "kept", contains=[*(f"{k}={v}\n" for k, v in own.items()), "LEVEL=debug"]
        ),
        grader("cat seen", "gone", not_contains=["OPENAI_BASE_URL", "MODEL_URL", "TASK_ENV"]),
    ]
    cli.run(task).passed()
