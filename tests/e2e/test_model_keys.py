"""Which key each address gets, in every role of a model."""

import json

import pytest

from harness import ALWAYS, spec
from providers import KEY, Providers, failure, run_all
from relay_specs import asking

OWN = "own-key-of-the-gateway"
NAMED = {"key": "{{ secrets.GATEWAY_KEY }}"}
CLAUDE = "anthropic:claude-sonnet-5-6"
YES = '{"reason": "Fine.", "passed": true}'
VARIABLES = (
    "OPENAI_API_KEY",
    "OPENAI_ADMIN_KEY",
    "OPENAI_ORG_ID",
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "AI_GATEWAY_API_KEY",
    "VERCEL_OIDC_TOKEN",
    "OPENROUTER_API_KEY",
    "OLLAMA_API_KEY",
    "VLLM_API_KEY",
    "DEEPSEEK_API_KEY",
)


@pytest.fixture
def providers(cli):
    with Providers(cli) as providers:
        cli.env |= dict.fromkeys(VARIABLES, KEY) | {"GATEWAY_KEY": OWN}
        for sdk in ("OPENAI", "ANTHROPIC"):
            cli.env[f"{sdk}_CUSTOM_HEADERS"] = f"X-Gateway-Auth: {KEY}"
        yield providers


def as_agent(model):
    return spec(agent={"model": model}, secrets=["GATEWAY_KEY"])


def as_program(model):
    path = "/v1/messages" if model["id"] == CLAUDE else "/v1/chat/completions"
    request = {"path": path, "body": {"messages": [{"role": "user", "content": "Hi"}]}}
    return asking(model, request) | {"secrets": ["GATEWAY_KEY"]}


def as_user(model):
    user = {"model": model, "prompt": "Ask.", "max_turns": 2}
    return spec(plan=[{"respond": "What?"}], agent={"user": user}, secrets=["GATEWAY_KEY"])


def as_judge(model):
    check = {"name": "judged", "judge": {"model": model, "rubric": "Kind."}}
    return spec(plan=[{"respond": "Hi."}], checks=[check], secrets=["GATEWAY_KEY"])


ROLES = {"agent": as_agent, "program": as_program, "user": as_user, "judge": as_judge}


def keys_sent(providers, name):
    assert providers.requests[name], name
    headers = json.dumps([request.headers for request in providers.requests[name]])
    return {key for key in (KEY, OWN) if key in headers}


def assert_no_key_is_kept(ran):
    for path in filter(lambda path: path.is_file(), ran.dir.rglob("*")):
        assert not any(key.encode() in path.read_bytes() for key in (KEY, OWN)), path


@pytest.mark.parametrize("id", ["openai:local", CLAUDE])
def test_a_base_url_gets_only_the_key_that_the_spec_names(cli, providers, id):
    specs = {}
    for role, playing in ROLES.items():
        reply = f'{{"reason": "{OWN}", "passed": true}}'
        specs[f"{role}-bare"] = playing(providers.model(f"{role}-bare", YES, id=id))
        specs[f"{role}-named"] = playing(providers.model(f"{role}-named", reply, id=id, **NAMED))
    ran, _ = run_all(cli, specs)
    ran.passed()
    for role in ROLES:
        assert keys_sent(providers, f"{role}-bare") == set()
        assert keys_sent(providers, f"{role}-named") == {OWN}
    assert_no_key_is_kept(ran)


def test_no_provider_falls_back_on_its_own_variable(cli, providers):
    names = ["openai-chat", "vercel", "openrouter", "ollama", "vllm", "deepseek", "litellm"]
    specs = {name: as_agent(providers.model(name, "Hi.", id=f"{name}:a/b")) for name in names}
    specs["responses"] = as_agent(providers.model("responses", "Hi.", id="openai-responses:a"))
    run_all(cli, specs)
    assert {name: keys_sent(providers, name) for name in specs} == {name: set() for name in specs}


def test_the_runners_own_address_gets_the_providers_key_unless_another_is_named(cli, providers):
    specs = {"usual": as_agent("openai:gpt-4o"), "named": as_agent({"id": CLAUDE, **NAMED})}
    addresses = {
        "OPENAI_BASE_URL": providers.script("usual", "Hi."),
        "ANTHROPIC_BASE_URL": providers.script("named", "Hi."),
    }
    run_all(cli, specs, **addresses, ANTHROPIC_API_KEY=None)[0].passed()
    assert providers.requests["usual"][0].headers["authorization"] == f"Bearer {KEY}"
    assert providers.requests["named"][0].headers["authorization"] == f"Bearer {OWN}"


def test_a_base_url_that_wants_a_key_is_told_how_to_get_one(cli, providers):
    specs = {role: ROLES[role](providers.model(role, failure(401))) for role in ROLES}
    specs["wrong"] = as_agent(providers.model("wrong", failure(401), **NAMED))
    _, trials = run_all(cli, specs)
    for name, trial in trials.items():
        assert trial["status"] == "error"
        assert ("{{ secrets.NAME }}" in trial["failure"]["message"]) == (name != "wrong"), name


def test_regrade_sends_a_judge_its_named_key_and_refuses_without_it(cli, providers):
    content = as_judge(providers.model("judge", YES, **NAMED))
    ran = cli.run(content | {"scoring": {"checks": [ALWAYS]}}).passed()
    path = cli.write("new.yaml", content)
    refused = cli("regrade", ran.dir, path, env={"GATEWAY_KEY": None})
    assert refused.code == 2 and "set GATEWAY_KEY" in refused.text, refused.text
    cli("regrade", ran.dir, path).passed()
    assert keys_sent(providers, "judge") == {OWN}


def test_another_provider_on_the_command_line_gets_neither_address_nor_key(cli, providers):
    content = as_agent(providers.model("written", "Hi.", **NAMED))
    agents = ["--agent", f"model:{CLAUDE}", "--agent", "model:openai:other"]
    address = providers.script("claude", "Hi.")
    ran = cli.run(content, *agents, env={"ANTHROPIC_BASE_URL": address}).passed()
    assert (keys_sent(providers, "claude"), keys_sent(providers, "written")) == ({KEY}, {OWN})
    assert f"`key` is not used for `{CLAUDE}`, which has another provider" in ran.result["notices"]


def test_a_file_of_agents_names_a_secret_of_its_own(cli, providers):
    agents = {"mine": {"model": providers.model("mine", "Hi.", **NAMED)}}
    path = cli.write("agents.yaml", {"secrets": ["GATEWAY_KEY"], "agents": agents})
    cli.run(spec(), "--agents", path).passed()
    assert keys_sent(providers, "mine") == {OWN}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"key": "sk-written-out"}, "`key` must be one secret"),
        ({"key": "Bearer {{ secrets.GATEWAY_KEY }}"}, "`key` must be one secret"),
        ({"key": "{{ secrets.OPENAI_API_KEY }}"}, "`OPENAI_API_KEY` is not listed in `secrets`"),
        ({"id": "openai-codex:a"}, "takes no `base_url` and no `key`"),
    ],
)
def test_a_key_that_is_not_a_listed_secret_is_refused(cli, providers, options, message):
    ran = cli.run(as_agent(providers.model("unused", "Hi.", **options)))
    assert ran.code == 2 and message in " ".join(ran.text.split()), ran.text
    assert not providers.requests["unused"]


@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize(
    ("edit", "said"),
    [
        ({"base_url": "http://127.0.0.1:2"}, "the key GATEWAY_KEY is sent to http://127.0.0.1:2"),
        ({"base_url": None}, "the key GATEWAY_KEY is sent to the provider `openai`"),
        ({"key": "{{ secrets.OTHER }}"}, "the key OTHER is sent to http://127.0.0.1:1"),
    ],
)
def test_diff_reports_a_key_that_goes_to_a_new_place(cli, role, edit, said):
    old = {"id": "openai:a", "base_url": "http://127.0.0.1:1", **NAMED}
    new = {name: value for name, value in (old | edit).items() if value}
    secrets = {"secrets": ["GATEWAY_KEY", "OTHER"]}
    paths = [
        cli.write(f"{name}.yaml", ROLES[role](model) | secrets)
        for name, model in {"old": old, "new": new}.items()
    ]
    assert said in cli("diff", *paths, "--format=json").stdout
