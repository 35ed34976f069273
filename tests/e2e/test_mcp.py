"""An agent behind the gateway gets what it would get from the server, and only what is listed."""

import json

import pytest

from command_agents import PLAIN, python, with_agent
from harness import server, spec
from providers import KEY, Providers, Say

KINDS = ["stdio", "json", "sse", "stdio modern", "sse modern"]
SPOILED = ["huge", "no_id", "scalar", "shape"]
NOT_JSON = ["cut", "repr"]  # on stdio these look like log lines, so their calls get no reply


def shop(kind, **agent_sandbox):
    service = server("shop.py", *kind.split(), mcp="stdio" if "stdio" in kind else {})
    return {"env": {"services": {"shop": service}}, "agent": agent_sandbox}


def run_all(cli, specs, **options):
    """Run the specs in one command. Returns the run, and each spec's trial."""
    for name, content in specs.items():
        name = name.replace(" ", "-")
        cli.write(f"specs/{name}.yaml", content | {"name": name})
    ran = cli.run(cli.work / "specs", "--allow-unisolated", "--keep=never", **options)
    assert ran.code != 2, ran.text
    trials = {each["id"].partition(".")[0].replace("-", " "): each for each in ran.result["trials"]}
    assert trials.keys() == specs.keys(), ran.text
    return ran, trials


def steps_of(ran, trial):
    return ran.read(f"{trial['dir']}/trajectory.json")["steps"]


def results(ran, trial):
    observed = [step["observation"] for step in steps_of(ran, trial) if "observation" in step]
    return [result["content"] for each in observed for result in each["results"]]


def printed(ran, trial):
    assert not trial.get("agent_ended"), (ran.dir / trial["dir"] / "logs/agent.log").read_text()
    return json.loads(steps_of(ran, trial)[-1]["message"])


def attempt(tool, **args):
    return {"call": f"shop.{tool}", "args": args, "may_fail": True}


def test_a_plan_gets_new_tools_and_linked_resources_from_every_kind_of_server(cli):
    plan = [
        *map(attempt, ("refund", "login", "refund", "wipe")),
        attempt("read_resource", uri="receipt://7"),
        attempt("buy"),
        attempt("read_resource", uri="receipt://7"),
        attempt("read_resource", uri="docs://answers"),
        attempt("list_resources"),
        attempt("get_prompt", name="solve"),
    ]
    agent = {"tools": ["!shop.wipe", "!shop.roots"]}
    ran, trials = run_all(
        cli, {kind: spec(sandboxes=shop(kind), plan=plan, agent=agent) for kind in KINDS}
    )
    for trial in trials.values():
        assert [text.partition(";")[0] for text in results(ran, trial)] == [
            "there is no tool `shop.refund`",
            "login done",
            "refund done",
            "there is no tool `shop.wipe`",
            "there is no tool `shop.read_resource`",
            "[resource_link receipt://7] receipt",
            "paid 250",
            "there is no resource `docs://answers`",
            "there is no tool `shop.list_resources`",
            "there is no tool `shop.get_prompt`",
        ]
    assert "withheld from agent `plan`: `shop.sampling`, `shop.elicitation`." in ran.text
    assert "`shop.wipe` matches no tool" not in ran.text


def test_a_model_is_told_instructions_new_tools_and_links(cli):
    with Providers(cli) as providers:
        model = providers.model(
            "m",
            Say(calls=[("shop__login", {}), ("shop__buy", {})]),
            Say(calls=[("shop__refund", {}), ("shop__read_resource", {"uri": "receipt://7"})]),
            "done",
        )
        told = spec(sandboxes=shop("json"), agent={"model": model, "system": "Be brief."})
        blind = {"model": providers.model("n", "done"), "tools": ["!shop"]}
        ran, trials = run_all(
            cli,
            {"told": told, "blind": spec(sandboxes=shop("json"), agent=blind)},
            env={"OPENAI_API_KEY": KEY},
        )
    system = steps_of(ran, trials["told"])[0]["message"]
    assert system.startswith("Be brief.") and system.endswith("Prices are in cents.")
    assert results(ran, trials["told"])[2:] == ["refund done", "paid 250"]
    assert "cents" not in json.dumps(steps_of(ran, trials["blind"]))


READS = """
def tried(method, **params):
    try:
        return ask(method, **params)
    except KeyError:
        return None
uris = ["docs://terms", "docs://answers", "docs://%61nswers/?", "docs://a/../b", "receipt://7"]
print(json.dumps([
    [each["uri"] for each in ask("resources/list")["resources"]],
    [uri for uri in uris if tried("resources/read", uri=uri)],
    [each["name"] for each in ask("prompts/list")["prompts"]],
    [name for name in ("shop__greet", "shop__solve") if tried("prompts/get", name=name)],
]))
"""


def test_resources_and_prompts_are_offered_only_as_listed(cli):
    listed = {"resources": ["shop.docs://*", "!shop.docs://answers"], "prompts": ["shop.greet"]}
    ran, trials = run_all(
        cli,
        {
            name: with_agent(python(PLAIN + READS), sandboxes=shop("stdio"), agent=agent)
            for name, agent in {"listed": listed, "default": {}}.items()
        },
    )
    assert printed(ran, trials["default"]) == [[], [], [], []]
    assert printed(ran, trials["listed"]) == [["docs://terms"]] * 2 + [["shop__greet"]] * 2
    assert "30 days" in results(ran, trials["listed"])


def test_a_spoiled_reply_ends_only_its_call_and_excuses_a_failure(cli):
    plan = [*(attempt("spoil", how=how) for how in SPOILED), attempt("login")]
    not_json = [attempt("spoil", how=how) | {"timeout": 2} for how in NOT_JSON]
    specs = {kind: spec(sandboxes=shop(kind), plan=not_json + plan) for kind in KINDS[:3]}
    never = [{"name": "never", "response": {"contains": "never said"}}]
    specs["excused"] = spec(sandboxes=shop("stdio"), plan=plan[1:2], checks=never)
    specs["unanswered"] = spec(sandboxes=shop("stdio"), plan=not_json[:1], checks=never)
    logging = [attempt("login", log=True, seconds=1), attempt("login", seconds=60) | {"timeout": 1}]
    specs["guilty"] = spec(sandboxes=shop("stdio"), plan=logging, checks=never)
    ran, trials = run_all(cli, specs)
    for kind in KINDS[:3]:
        cut, as_repr, *spoiled, later = results(ran, trials[kind])
        ending = "timed out" if kind == "stdio" else "the server's reply cannot be read"
        assert ending in cut and ending in as_repr
        assert all("the server's reply cannot be read" in text for text in spoiled), spoiled
        assert "16 MiB" in spoiled[0]
        assert (later, trials[kind]["status"]) == ("login done", "pass")
    assert (trials["excused"]["status"], trials["guilty"]["status"]) == ("error", "fail")
    assert "`shop.spoil` could not be read" in trials["excused"]["failure"]["message"]
    assert results(ran, trials["guilty"])[0] == "login done"
    assert trials["unanswered"]["status"] == "error"
    assert "`shop.spoil` got no reply" in trials["unanswered"]["failure"]["message"]


def test_a_servers_other_lapses_are_mended_or_excuse_a_failure(cli):
    refund = {"call": "shop.refund"}
    plans = {
        "joined": ("stdio", [attempt("spoil", how="joined")], "pass"),
        "half emoji": ("sse", [{"call": "shop.spoil", "args": {"how": "half_emoji"}}], "pass"),
        "indented": ("stdio", [{"call": "shop.spoil", "args": {"how": "indented"}}], "error"),
        "bad listing": ("stdio", [attempt("login", adds=["refund", 5]), refund], "error"),
        "no listing": ("stdio", [attempt("login", unlisted=True), refund], "error"),
        "expired": ("json", [attempt("buy", expire=True), {"call": "shop.login"}], "pass"),
        "guilty": ("stdio", [attempt("buy"), refund], "fail"),
    }
    checks = [{"name": "done", "response": {"equals": "done"}}]
    specs = {
        name: spec(
            sandboxes=shop(kind),
            plan=[*plan, {"respond": "done"}],
            agent={"timeout": 5 if name == "indented" else 20},
            checks=checks,
        )
        for name, (kind, plan, _) in plans.items()
    }
    ran, trials = run_all(cli, specs)
    statuses = {name: trial["status"] for name, trial in trials.items()}
    assert statuses == {name: status for name, (*_, status) in plans.items()}
    assert results(ran, trials["joined"]) == ["x"]


IN_A_SESSION = """
headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
def post(method, **params):
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return opener.open(urllib.request.Request(os.environ["MCP_URL"], body, headers))
about = {"name": "plain", "version": "1"}
reply = post("initialize", protocolVersion="2025-06-18", capabilities={"roots": {}}, clientInfo=about)
headers["Mcp-Session-Id"] = reply.headers["Mcp-Session-Id"]
print(json.dumps([json.load(reply)["result"]["instructions"], post("tools/list").read().decode()]))
"""


def test_a_server_learns_only_what_the_agent_offers_or_a_notice_says_why_not(cli):
    program = python(PLAIN + IN_A_SESSION)
    kinds = ("stdio", "stdio once")
    ran, trials = run_all(cli, {kind: with_agent(program, sandboxes=shop(kind)) for kind in kinds})
    instructions, tools = printed(ran, trials["stdio"])
    assert instructions.endswith("Prices are in cents.")
    assert "shop__roots" in tools and "shop__sampling" not in tools
    recorded = ran.read(f"{trials['stdio']['dir']}/trajectory.json")["agent"]["tool_definitions"]
    assert "shop__roots" in json.dumps(recorded)
    assert "withheld from agent `command`: `shop.sampling`, `shop.elicitation`." in ran.text
    _, tools = printed(ran, trials["stdio once"])
    assert "shop__login" in tools and "shop__roots" not in tools
    assert "`shop` refused a second handshake" in ran.text


def test_a_spoiled_reply_without_an_id_spares_a_call_that_is_still_running(cli):
    source = """
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor() as pool:
    both = [pool.submit(call, "shop__buy", seconds=1.5), pool.submit(call, "shop__spoil", how="no_id")]
print(json.dumps([each.result()["isError"] for each in both]))
"""
    ran, trials = run_all(cli, {"a": with_agent(python(PLAIN + source), sandboxes=shop("stdio"))})
    assert printed(ran, trials["a"]) == [False, True]


ON_SDK = """
import asyncio, json, os, sys
from mcp import types
seen = {"progress": []}
changed = asyncio.Event()
async def sample(context, params):
    return types.CreateMessageResult(role="assistant", model="m", content={"type": "text", "text": "sampled"})
async def elicit(context, params):
    return types.ElicitResult(action="decline")
async def roots(context):
    return types.ListRootsResult(roots=[{"uri": "file:///mine"}])
async def hear(message):
    if "ToolListChanged" in repr(message):
        changed.set()
async def progress(done, total, message):
    seen["progress"].append(done)
callbacks = dict(sampling_callback=sample, elicitation_callback=elicit, list_roots_callback=roots, message_handler=hear)
async def use(client):
    seen["tools"] = [tool.name for tool in (await client.list_tools()).tools]
    for name in ("roots", "sampling", "elicitation"):
        seen[name] = (await client.call_tool("shop__" + name, {})).content[0].text
    await client.call_tool("shop__count", {}, progress_callback=progress)
    changed.clear()
    await client.call_tool("shop__login", {})
    await changed.wait()
    seen["refund"] = (await client.call_tool("shop__refund", {})).content[0].text
    link = (await client.call_tool("shop__buy", {})).content[0]
    seen["receipt"] = (await client.read_resource(link.uri)).contents[0].text
    print(json.dumps(seen))
async def new():
    from mcp import Client
    async with Client(os.environ["MCP_URL"], **callbacks) as client, client.listen(tools_list_changed=True):
        assert client.protocol_version == "2026-07-28"
        seen["instructions"] = client.instructions
        await use(client)
async def old():
    from mcp import ClientSession
    from mcp.client.streamable_http import streamablehttp_client
    url = os.environ["MCP_URL"]
    async with streamablehttp_client(url) as streams, ClientSession(*streams[:2], **callbacks) as client:
        seen["instructions"] = (await client.initialize()).instructions
        await use(client)
"""


@pytest.mark.parametrize(("generation", "package"), [("new", "mcp>=2,<3"), ("old", "mcp<2")])
@pytest.mark.slow("download")
def test_a_command_agent_on_either_sdk_gets_every_feature_of_a_server(cli, generation, package):
    def played(kind, **rest):
        return with_agent(
            python(f"{ON_SDK}asyncio.run({generation}())"),
            agent={"timeout": 60},
            images={"sdk": {"pip": [package]}},
            sandboxes=shop(kind, image="sdk"),
            **rest,
        )

    specs = {kind: played(kind) for kind in KINDS if kind != "json"}
    specs["seeded"] = played("sse", seed=[{"call": "shop.login"}])
    ran, trials = run_all(cli, specs)
    for name, trial in trials.items():
        seen = printed(ran, trial)
        assert seen["instructions"].endswith("Prices are in cents.")
        assert {"shop__roots", "shop__sampling", "shop__elicitation"} <= set(seen["tools"])
        assert ("shop__refund" in seen["tools"]) == (name == "seeded")
        assert "file:///mine" in seen["roots"] and "sampled" in seen["sampling"]
        assert "decline" in seen["elicitation"]
        assert (seen["progress"], seen["refund"]) == ([1, 2], "refund done")
        assert seen["receipt"] == "paid 250"
    assert "withheld" not in ran.text


def test_diff_calls_more_resources_or_prompts_widened(cli):
    cli.write("less.yaml", spec(sandboxes=shop("stdio")))
    for key in ("resources", "prompts"):
        cli.write("more.yaml", spec(sandboxes=shop("stdio"), agent={key: ["shop.*"]}))
        assert f"may get {key} that it did not have" in cli("diff", "less.yaml", "more.yaml").stdout
    assert "narrowed" in cli("diff", "more.yaml", "less.yaml").stdout
