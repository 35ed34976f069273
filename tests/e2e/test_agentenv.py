"""Servers written for AgentEnv."""

import pytest

from harness import server, spec

ITEMS = {"kind": "data", "data": {"items": ["first"]}}
RESET = {"call": "store.data/reset"}


def add(*parts, **options):
    return {"call": "store.data/add", "args": {"parts": list(parts)}, **options}


def get(name):
    return {"call": "store.data/get", "save": name}


def with_store(**rest):
    store = {
        "run": server("on_agentenv.py")["run"],
        "protocol": "agentenv",
        "ready": {"call": "store.data/get"},
    }
    return spec(
        images={"sdk": {"pip": ["agentenv-framework-protocol", "mcp>=1.25,<2"]}},
        sandboxes={"env": {"image": "sdk", "services": {"store": store}}, "agent": {}},
        **rest,
    )


@pytest.mark.slow("download")
def test_seed_and_state_use_the_data_routes(cli):
    words = {"kind": "text", "text": "plain words"}
    seed = [add(words), get("lone"), add(ITEMS), get("both"), RESET, get("empty"), add(ITEMS)]
    said = "{{ lone.text }}|{{ both.data[0].kind }} {{ both.data[1].kind }}|{{ empty.text }}|{{ hidden.text }}"
    cli.run(
        with_store(
            seed=[*seed, {"call": "store.plumbing", "save": "hidden"}],
            state={"store": {"call": "store.data/get"}},
            plan=[{"call": "store.store_add", "args": {"name": "second"}}, {"respond": said}],
            checks=[
                {
                    "name": "state",
                    "state": {"of": "store", "equals": {"items": ["first", "second"]}},
                },
                {"name": "parts", "response": {"equals": "plain words|text data|[]|for the task"}},
            ],
        )
    ).passed()


@pytest.mark.slow("download")
def test_no_pattern_offers_the_data_routes_to_an_agent(cli):
    private = ["store.data/reset", "store.data/add", "store.data/get", "store.plumbing"]
    plan = [
        {"call": name, "may_fail": True, "save": f"try{index}"}
        for index, name in enumerate(private)
    ]
    said = " ".join(f"{{{{ {step['save']}.text }}}}" for step in plan)
    cli.run(
        with_store(
            seed=[add(ITEMS)],
            state={"store": {"call": "store.data/get"}},
            agent={"tools": ["*", "store", "store.data/*", *private]},
            plan=[*plan, {"respond": said}],
            checks=[
                {
                    "name": "refused",
                    "response": {"contains": [f"there is no tool `{name}`" for name in private]},
                },
                {"name": "untouched", "state": {"of": "store", "equals": ITEMS["data"]}},
            ],
        )
    ).passed()


@pytest.mark.slow("download")
def test_a_json_rpc_error_is_a_failed_step(cli):
    ran = cli.run(with_store(seed=[add(may_fail=True), add({"kind": "text", "text": "poison"})]))
    assert (
        ran.outcome == (3, "error", "seed")
        and "`store.data/add` failed: that is inedible" in ran.stdout
    )


def test_a_server_with_no_card_is_an_error_in_deploy(cli):
    service = {
        "run": 'python3 -m http.server "$MCP_PORT" --bind "$MCP_HOST"',
        "protocol": "agentenv",
    }
    ran = cli.run(spec(sandboxes={"env": {"services": {"store": service}}, "agent": {}}))
    assert ran.outcome == (3, "error", "deploy")
    assert "no AgentEnv card: GET /.well-known/agent-env.json gave HTTP 404" in ran.stdout
