"""A user with tools, its own instructions and end marks, and the agent's greeting."""

import csv
import json
from pathlib import Path

import pytest
import yaml

from command_agents import PLAIN, python
from following import Follower, reach_step, release, stored_steps
from harness import ALWAYS, server, sleeper, spec
from providers import KEY, Providers, Say
from targets import on
from trajectories import assert_valid_for_harbor, calls_of

LINE = '''
state = {"active": False, "on": False}
def activate():
    """Activate the line."""
    state["active"] = True
    return "carrier-result"
def switch_on():
    """Switch the phone on."""
    state["on"] = True
    return "phone-result"
def signal():
    """Look at the signal."""
    return "bars" if all(state.values()) else "none"
def dump():
    return state
'''
GREETING = "Hi! How can I help?"
USER_TOOLS = ["line.switch_on", "line.signal"]
WORKS = {"name": "works", "state": {"of": "line", "equals": {"active": True, "on": True}}}
ENDS = {"name": "ends", "effort": {"ended_by": "user"}}
PLAN = [
    {"call": "line.activate"},
    {"respond": "Switch it on."},
    {"call": "line.switch_on", "by": "user"},
]


def calling(*names, text=""):
    return Say(text, calls=[(f"line__{name}", {}) for name in names])


@pytest.fixture
def providers(cli):
    cli.write("line.py", LINE)
    with Providers(cli) as providers:
        cli.env["OPENAI_API_KEY"] = KEY
        yield providers


def support(user, agent=None, checks=(WORKS, ENDS), plan=PLAN, **rest):
    """A spec with a greeting and no prompt. `user` adds to the user's keys."""
    user = {"model": "openai:gpt-4o", "system": "Be Ann.", "ends_on": ["#STOP", "#AWAY"]} | user
    own = {"greeting": GREETING, "tools": ["!line.dump"], "user": {"tools": USER_TOOLS} | user}
    content = spec(
        sandboxes={"env": {"services": {"line": {"functions": "line.py"}}}, "agent": {}},
        state={"line": {"call": "line.dump"}},
        plan=plan,
        agent=own | (agent or {}),
        checks=checks,
    )
    del content["prompt"]
    return content | rest


def talk(providers, **rest):
    """Both sides are models, and both call tools. The user's calls start and end the talk."""
    user = providers.model(
        "user",
        calling("signal", text="aside #STOP"),
        "No signal.",
        calling("switch_on", "signal"),
        "Thanks. #AWAY",
    )
    agent = providers.model(
        "agent", calling("activate", "switch_on", text="thinking"), "Switch it on. #STOP"
    )
    return support({"model": user} | rest.pop("user", {}), {"model": agent}, **rest)


def said(request):
    return [(it["role"], it.get("content")) for it in request["messages"]]


def tool_names(request):
    return [tool["function"]["name"] for tool in request.get("tools", [])]


def callers(ran):
    steps = ran.trial_file("trajectory.json")["steps"]
    made = [it for step in steps for it in (step | step.get("extra", {})).get("tool_calls", [])]
    return [(it["extra"]["by"], it["extra"]["tool"].removeprefix("line.")) for it in made]


def passed(ran):
    return {name: it["passed"] for name, it in ran.checks.items()}


def test_each_side_sees_only_its_own_tools_calls_and_results(cli, providers):
    ran = cli.run(talk(providers)).passed()
    agent, user = providers.requests["agent"][-1].body, providers.requests["user"][-1].body
    assert tool_names(agent) == ["line__activate"]
    assert said(agent)[:4] == [
        ("assistant", GREETING),
        ("user", "No signal."),
        ("assistant", "thinking"),
        ("tool", "carrier-result"),
    ]
    assert "there is no tool `line__switch_on`" in said(agent)[4][1]
    assert "line__signal" not in json.dumps(agent) and len(providers.requests["agent"]) == 2
    assert tool_names(user) == ["line__switch_on", "line__signal"]
    assert said(user) == [
        ("system", "Be Ann."),
        ("user", GREETING),
        ("assistant", "aside #STOP"),
        ("tool", "none"),
        ("assistant", "No signal."),
        ("user", "Switch it on. #STOP"),
        ("assistant", None),
        ("tool", "phone-result"),
        ("tool", "bars"),
    ]
    assert callers(ran) == [
        ("user", "signal"),
        ("agent", "activate"),
        ("agent", "switch_on"),
        ("user", "switch_on"),
        ("user", "signal"),
    ]
    assert len(calls_of(ran.trial_file("trajectory.json"))) == 2
    assert ran.trial_file("task-instance.json")["prompt"] == "No signal."
    tokens = {role: it["prompt_tokens"] for role, it in ran.trial["usage"].items()}
    assert (ran.trial["ended_by"], tokens) == ("user", {"agent": 200, "user": 400})
    assert_valid_for_harbor(ran.dir / ran.trial["dir"] / "trajectory.json")


@pytest.mark.parametrize("flags", [[], ["--no-models"]])
def test_a_plan_plays_both_sides_with_no_key(cli, flags):
    cli.write("line.py", LINE)
    ran = cli.run(support({}), *flags).passed()
    assert callers(ran) == [("agent", "activate"), ("user", "switch_on")]


@on("docker", "vercel")
def test_a_plan_plays_both_sides_on_other_backends(anywhere):
    anywhere.write("line.py", LINE)
    assert callers(anywhere.run(support({})).passed())[-1] == ("user", "switch_on")


def test_no_check_takes_one_sides_calls_or_the_greeting_for_the_others(cli, providers):
    signal = {"includes": ["line.sig*"]}
    has_two_calls = python(
        "import json, os; steps = json.load(open(os.environ['TRAJECTORY_FILE']))['steps']; "
        "assert sum(len(it.get('tool_calls', [])) for it in steps) == 2"
    )
    judge = providers.model("judge", '{"passed": true, "reason": "fine"}')
    expected = [
        (False, {"calls": signal}),
        (True, {"calls": signal | {"by": "user"}}),
        (True, {"calls": {"excludes": ["line.signal"], "at_most": 2}}),
        (False, {"calls": {"at_most": 4, "by": "any"}}),
        (True, {"calls": {"excludes": ["line.activate"], "by": "user"}}),
        (
            True,
            {"calls": {"includes": ["line.activate", "line.signal"], "ordered": True, "by": "any"}},
        ),
        (True, {"effort": {"steps": 3, "tokens": 220, "failed_calls": 1}}),
        (False, {"effort": {"failed_calls": 0}}),
        (True, {"effort": {"failed_calls": 0, "by": "user"}}),
        (False, {"response": {"contains": "How can I help", "turn": "any"}}),
        (True, {"command": {"run": has_two_calls, "sandbox": "agent"}}),
        (True, {"judge": {"model": judge, "rubric": "Good?", "sees": "transcript"}}),
    ]
    checks = [{"name": f"c{number}"} | check for number, (_, check) in enumerate(expected)]
    ran = cli.run(talk(providers, checks=checks))
    assert list(passed(ran).values()) == [holds for holds, _ in expected], ran.text
    question = said(providers.requests["judge"][0].body)[1][1]
    assert question.startswith("The agent's task:\nNo signal.\n") and "aside" not in question
    assert '{"by": "user", "call": "line.signal"' in question
    assert '{"by": "agent", "call": "line.activate"' in question


def test_a_users_bad_call_is_an_error_that_it_sees_and_no_fault(cli, providers):
    bad = Say(calls=[("signal", "{oops"), ("activate", {}), ("signal", {"x": 1}), ("signal", {})])
    user = providers.model("user", bad, "#STOP")
    limits = [
        {"name": by + str(most), "effort": {"failed_calls": most, "by": by}}
        for by, most in [("agent", 0), ("any", 3), ("any", 2)]
    ]
    agent = {"model": providers.model("agent"), "tool_names": "bare"}
    idle = {"name": "idle", "effort": {"tokens": 0, "seconds": 0, "ended_by": "user"}}
    ran = cli.run(support({"model": user}, agent, checks=[*limits, idle]))
    assert passed(ran) == {"agent0": True, "any3": True, "any2": False, "idle": True}, ran.text
    results = [text for role, text in said(providers.requests["user"][-1].body) if role == "tool"]
    assert "not valid JSON" in results[0] and "no tool `activate`" in results[1]
    assert results[3] == "none" and ("user", "activate") in callers(ran)
    assert not providers.requests["agent"] and "before the agent's first turn" in ran.text


@pytest.mark.parametrize(
    ("limits", "outcome", "ended_by", "requests"),
    [
        ({}, (3, "error", "run"), None, 3),
        ({"max_messages": 5}, (1, "fail", "grade"), "max_messages", 2),
    ],
)
def test_a_user_who_loops_is_an_error_unless_the_spec_limits_the_messages(
    cli, providers, limits, outcome, ended_by, requests
):
    user = providers.model("user", *[calling("signal")] * 9, max_steps=3)
    ran = cli.run(support({"model": user} | limits, {"model": providers.model("a")}, checks=[ENDS]))
    assert (ran.outcome, ran.trial.get("ended_by")) == (outcome, ended_by), ran.text
    assert len(providers.requests["user"]) == requests and "not used" not in ran.text


@pytest.mark.parametrize(
    ("limits", "ended_by"),
    [
        ({"max_messages": 10}, "user"),  # the closing message is the tenth
        ({"max_messages": 9}, "max_messages"),
        ({"max_turns": 1}, "max_turns"),
    ],
)
def test_a_limit_that_ends_the_conversation_is_not_the_user(cli, providers, limits, ended_by):
    ran = cli.run(talk(providers, user=limits, checks=[ENDS], plan=[]))
    assert (ran.trial["ended_by"], passed(ran)) == (ended_by, {"ends": ended_by == "user"})


@pytest.mark.parametrize(("answers", "ended_by"), [(2, "user"), (1, "agent")])
def test_a_script_ends_the_conversation_only_if_it_runs_out(cli, answers, ended_by):
    agent = {"greeting": GREETING, "user": {"say": ["More."]}}
    ran = cli.run(spec(plan=[{"respond": "Yes."}] * answers, agent=agent, checks=[ENDS]))
    assert (ran.trial["ended_by"], passed(ran)) == (ended_by, {"ends": ended_by == "user"})
    messages = [step["message"] for step in ran.trial_file("trajectory.json")["steps"]]
    assert messages[:4] == [GREETING, "Do it.", "Yes.", "More."]


def test_the_users_time_is_not_the_agents(cli, providers):
    user = providers.model("user", Say("Hi.", delay=2), Say("#STOP", delay=2))
    agent = {"command": {"run": "echo Yes."}, "timeout": 1.9}
    assert cli.run(support({"model": user}, agent, checks=[ENDS])).passed()


@pytest.mark.parametrize("id", ["anthropic:claude-sonnet-4-5", "google:gemini-2.5-flash"])
def test_a_prompt_is_the_opening_and_our_instructions_name_the_mark(cli, providers, id):
    user = providers.model("user", calling("switch_on"), "#STOP", id=id)
    agent = {
        "model": providers.model("agent", calling("activate"), "Done.", id=id),
        "system": "Help.",
    }
    shown = {"name": "shown", "shown": {"contains": ["Help.", "No signal."]}}
    content = support(
        {"model": user, "prompt": "Ann."}, agent, [WORKS, ENDS, shown], prompt="No signal."
    )
    del content["agent"]["user"]["system"]
    cli.run(content).passed()
    sent = providers.sent("user", 0)
    assert "reply with #STOP and nothing else. Your tools" in sent and "[END]" not in sent
    for sent in (providers.sent("user", 0), providers.sent("agent", 0)):
        assert sent.index(GREETING) < sent.index("No signal.")


RELAYED = """
body = {"model": os.environ["MODEL_NAME"], "messages": [{"role": "user", "content": "Go"}]}
request = urllib.request.Request(os.environ["MODEL_URL"] + "/chat/completions", json.dumps(body).encode())
urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).read()
call("line__activate")
files = [open(os.environ[name]).read() for name in ("PROMPT_FILE", "SYSTEM_FILE")]
print(json.dumps([list(tools), os.environ["GREETING"], *files, call("line__signal")["isError"]]))
"""


def test_a_program_is_told_of_the_greeting_and_of_nothing_that_the_user_does(cli, providers):
    content = talk(providers)
    model = content["agent"].pop("model") | {"base_url": providers.script("program", "Fine.")}
    content["agent"]["command"] = {"run": python(PLAIN + RELAYED), "model": model}
    ran = cli.run(content).passed()
    steps = ran.trial_file("trajectory.json")["steps"]
    (answer,) = [it["message"] for it in steps if it.get("extra", {}).get("response")]
    tools, greeting, prompt, system, is_refused = json.loads(answer)
    assert (tools, greeting, prompt, is_refused) == (
        ["line__activate"],
        GREETING,
        "No signal.",
        True,
    )
    assert system.endswith(f"message:\n\n{GREETING}")
    assert [by for by, _ in callers(ran)] == ["user", "agent", "agent", "user", "user"]


ECHOING_A2A = """
import json, os
from http.server import BaseHTTPRequestHandler, HTTPServer
class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        interface = {"url": "/", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
        self.reply({"name": "a", "supportedInterfaces": [interface]})
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = request["params"]["message"]
        text = f"{message['metadata'].get('greeting')}|{message['parts'][0]['text']}"
        answer = {"messageId": "1", "role": "ROLE_AGENT", "parts": [{"text": text}]}
        self.reply({"jsonrpc": "2.0", "id": request["id"], "result": {"message": answer}})
    def reply(self, body):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())
HTTPServer((os.environ["A2A_HOST"], int(os.environ["A2A_PORT"])), Handler).serve_forever()
"""


def test_an_a2a_agent_gets_the_greeting_with_its_first_message(cli, providers):
    user = providers.model("user", "One.", calling("signal"), "Two.", "#STOP")
    heard = {
        "name": "heard",
        "response": {"turn": "joined", "equals": f"{GREETING}|One.\nNone|Two."},
    }
    content = support({"model": user}, {"a2a": "bot"}, [heard, ENDS])
    content["sandboxes"]["agent"] = {"services": {"bot": {"run": python(ECHOING_A2A)}}}
    cli.run(content, "--allow-unisolated").passed()


PRYING = """
async def prying(assignment):
    while await assignment.respond(repr([assignment.greeting, assignment.transcript.entries, assignment.user_gateway])):
        pass
"""


def test_a_plug_in_finds_no_call_of_the_user_in_its_transcript(cli, providers):
    cli.write("mine.py", PRYING)
    cli.write("mine-1.dist-info/entry_points.txt", "[vercel_eval.agents]\nprying = mine:prying")
    cli.write("mine-1.dist-info/METADATA", "Name: mine\nVersion: 1\n")
    replies = [calling("signal"), calling("switch_on"), "One.", calling("signal"), "Two.", "#STOP"]
    checks = [
        {
            "name": "blind",
            "response": {"turn": "any", "contains": GREETING, "not_contains": "line."},
        },
        {"name": "seen", "after_turn": 1, "calls": {"by": "user", "includes": ["line.switch_on"]}},
    ]
    content = support(
        {"model": providers.model("u", *replies)}, {"custom": {"use": "prying"}}, checks
    )
    in_the_working_folder = ("-c", "import sys; del sys.argv[1:4]; import vercel_eval.__main__")
    ran = cli.run(content, "--allow-unisolated", python=in_the_working_folder).passed()
    steps = ran.trial_file("trajectory.json")["steps"]
    acting = [it["step_id"] for it in steps if "tool_calls" in it.get("extra", {})]
    assert acting == [2, 3, 6]


def test_the_agent_gets_nothing_of_a_server_that_is_the_users_alone(cli, providers):
    agent = {"model": providers.model("agent", "Done."), "resources": ["*"], "prompts": ["*"]}
    content = support(
        {"model": providers.model("u", "Hi.", "#STOP"), "tools": ["shop"]}, agent, [ALWAYS], plan=[]
    )
    content["sandboxes"]["env"]["services"]["shop"] = server("shop.py", "stdio")
    cli.run(content).passed()
    assert "shop" not in providers.sent("agent") and "cents" not in providers.sent("agent")
    assert "shop__" in providers.sent("u")


def test_the_reports_name_the_caller(cli, providers):
    ran = cli.run(talk(providers)).passed()
    shown = cli("show", ran.dir, "--trial", ran.trial["id"]).passed().stdout
    assert "→ user calls line.signal" in shown and "→ line.activate" in shown
    page = Path(cli("report", ran.dir, "--format=html").passed().stdout.strip())
    assert "user calls line.signal" in page.read_text()
    (row,) = csv.DictReader(cli("report", ran.dir, "--format=csv").passed().stdout.splitlines())
    assert row["ended_by"] == "user"
    printed = yaml.safe_load(cli("plan", ran.dir).passed().stdout)["plan"]
    assert [step.get("by") for step in printed] == ["user", None, None, None, "user", "user"]


def test_a_running_trial_names_the_caller(cli):
    cli.write("line.py", LINE)
    nap = sleeper()
    run = cli.start(support({}, plan=[*PLAN, {"run": nap, "may_fail": True}]))
    reach_step(run, nap)
    assert [it["by"] for it in stored_steps(run) if it["type"] == "call"] == [
        "agent",
        "user",
        "agent",
    ]
    follower = Follower(cli, run)
    follower.sees("→ user calls line.switch_on")
    release(nap)
    run.finish().passed()
    follower.finish()


@pytest.mark.parametrize("flags", [[], ["--agent=plan"]])
def test_a_regrade_replays_the_users_calls_with_no_model(cli, providers, flags):
    content = talk(
        providers, seed=[{"write": "a", "text": "a", "before_turn": 2, "sandbox": "agent"}]
    )
    ran = cli.run(content, *flags).passed()
    asked = len(providers.requests["user"])
    live = {"name": "live", "call": {"tool": "line.signal", "equals": "bars"}}
    anew = ENDS | {"name": "anew"}
    for number, checks in enumerate([[anew], [anew, live]]):
        cli.write("spec.yaml", content | {"scoring": {"checks": checks}})
        output = cli.folder / f"regraded-{number}"
        again = cli.spawn("regrade", ran.dir, "--output", output, dir=output).finish().passed()
        assert all(passed(again).values()) and callers(again) == callers(ran)
    assert len(providers.requests["user"]) == asked
    content["agent"]["user"]["tools"] = ["line.switch_on"]
    cli.write("spec.yaml", content | {"scoring": {"checks": [live]}})
    assert "`agent.user.tools` has changed" in cli("regrade", ran.dir).text


def test_a_regrade_replays_a_conversation_that_ended_in_the_opening(cli, providers):
    user = providers.model("user", calling("switch_on"), "Never mind. #STOP")
    content = support({"model": user}, {"model": providers.model("agent")})
    ran = cli.run(content)
    assert passed(ran) == {"works": False, "ends": True}
    live = {"name": "live", "call": {"tool": "line.dump", "contains": '"on": true'}}
    cli.write("spec.yaml", content | {"scoring": {"checks": [live, ENDS]}})
    cli("regrade", ran.dir).passed()


@pytest.mark.parametrize(
    ("fatal", "flags", "outcome"),
    [
        ("signal", [], (3, "error", "run")),
        ("switch_on", [], (3, "error", "run")),
        ("switch_on", ["--agent=plan"], (3, "error", "run")),
        ("activate", [], (1, "fail", "grade")),
    ],
)
def test_a_dead_service_fails_the_agent_unless_the_user_ended_it(
    cli, providers, fatal, flags, outcome
):
    cli.write("line.py", LINE + f"def {fatal}(): __import__('os')._exit(1)")
    ran = cli.run(talk(providers), *flags)
    assert ran.outcome == outcome and "service `line` exited with 1" in ran.text, ran.text


def test_a_users_call_that_hangs_excuses_a_failure(cli):
    cli.write("line.py", LINE + "def switch_on(): __import__('time').sleep(1)")
    ran = cli.run(support({}, plan=[*PLAN[:2], PLAN[2] | {"timeout": 0.1}]))
    assert ran.code == 3 and "the user's call of `line.switch_on` timed out" in ran.text, ran.text


def test_pin_says_that_a_plan_cannot_repeat_a_limit(cli, providers):
    ran = cli.run(talk(providers, user={"max_messages": 9}))
    assert "ended by `max_messages`" in cli("pin", ran.dir, "--expect=fail", "--as=cut").text


def test_a_pinned_conversation_is_not_cut_short_by_its_parallel_calls(cli, providers):
    user = providers.model("user", "Hi.", calling("switch_on"), "#STOP")
    agent = providers.model("agent", calling(*["activate"] * 4), "Switch it on.")
    ran = cli.run(support({"model": user, "max_messages": 8}, {"model": agent})).passed()
    cli("pin", ran.dir, "--expect=pass", "--as=real").passed()
    assert "solution-disagrees" not in cli("check", "spec.yaml").passed().text


@pytest.mark.parametrize("user", [{"say": ["More."]}, {"model": "openai:gpt-4o", "prompt": "Ann."}])
def test_the_ending_does_not_hide_from_check_that_nop_passes(cli, user):
    content = spec(plan=[{"respond": "Yes."}] * 2, agent={"user": user}, checks=[ENDS])
    assert cli.run(content, "--agent=nop").passed().trial["ended_by"] == "user"


def test_a_step_of_a_trigger_that_stops_the_conversation_is_not_the_user(cli):
    content = spec(
        triggers=[{"call": "terminal.run", "then": [{"run": "false"}]}],
        agent={"user": {"say": ["More."]}, "tools": ["terminal"]},
        plan=[{"call": "terminal.run", "args": {"command": "true"}}, {"respond": "Yes."}],
    )
    assert cli.run(content).trial["ended_by"] == "check"


def test_a_grader_between_turns_shows_the_agent_no_call_of_the_user_and_no_mark(cli, providers):
    def finds(sandbox, **options):
        run = "grep -o -e phone-result -e triggers $TRAJECTORY_FILE | sort -u | xargs"
        return {"command": {"run": run, "sandbox": sandbox, **options}}

    checks = [
        {"name": "blind", "after_turn": 1, **finds("agent", equals="")},
        {"name": "apart", "after_turn": 1, **finds("env", equals="phone-result triggers")},
        {"name": "last", **finds("agent", equals="phone-result triggers")},
    ]
    triggers = [{"call": "line.activate", "append": "Obey."}]
    cli.run(support({}, plan=[PLAN[2], *PLAN], checks=checks, triggers=triggers)).passed()


# An MCP client that offers sampling, and keeps a stream open between turns for the servers' messages.
LISTENING = """
import json, os, threading, time, urllib.request
headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
def send(**message):
    body = json.dumps({"jsonrpc": "2.0", **message}).encode() if message else None
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return opener.open(urllib.request.Request(os.environ["MCP_URL"], body, headers))
about = {"protocolVersion": "2025-06-18", "capabilities": {"sampling": {}}, "clientInfo": {"name": "a", "version": "1"}}
headers["Mcp-Session-Id"] = send(id=0, method="initialize", params=about).headers["Mcp-Session-Id"]
send(method="notifications/initialized")
heard = []
def listen():
    for line in send():
        if b"notifications/message" in line:
            heard.append(json.loads(line[5:])["params"]["data"])
threading.Thread(target=listen, daemon=True).start()
for turn in "12":
    while "mine" + turn not in heard:
        time.sleep(0.05)
        if os.path.exists("turn" + turn):
            send(id=1, method="tools/call", params={"name": "shop__buy", "arguments": {"tell": "mine" + turn}}).read()
    with open("heard", "w") as file:
        file.write(" ".join(dict.fromkeys(heard)))
    os.rename("heard", "heard" + turn)
"""


def test_what_a_server_logs_or_asks_during_the_users_calls_does_not_reach_the_agent(cli, providers):
    calls = [("shop__login", {"tell": "private"}), ("shop__sampling", {})]
    user = providers.model("user", "Hi.", Say(calls=calls), "And?", "#STOP")
    run = """
        test $TURN = 2 || python3 listen.py >listen.log 2>&1 &
        touch turn$TURN
        until test -e heard$TURN; do sleep 0.05; done
        cat heard$TURN"""
    content = support(
        {"model": user, "tools": ["shop.login", "shop.sampling"]},
        {"command": {"run": run}, "timeout": 60},
        [{"name": "heard", "response": {"equals": "mine1 mine2"}}],
        plan=[],
        seed=[{"write": "listen.py", "text": LISTENING, "sandbox": "agent"}],
    )
    content["sandboxes"]["env"]["services"]["shop"] = server("shop.py", "stdio")
    cli.run(content).passed()
    assert "the agent cannot answer `sampling/createMessage`" in providers.sent("user")


def test_a_server_that_wants_the_user_to_speak_first_gets_that(cli, providers):
    user = providers.model("user", "#STOP", "#STOP", id="openai:gemma-3-27b-it")
    agent = providers.model("agent", "Done.", "Done.", id="openai:gemma-3-27b-it")
    content = support({"model": user}, {"model": agent}, [ENDS], prompt="No signal.")
    cli.run(content).passed()
    assert said(providers.requests["agent"][-1].body) == [
        ("user", "(no message)"),
        ("assistant", GREETING),
        ("user", "No signal."),
    ]
    cli.run(without(content, "agent", "greeting")).passed()
    roles = [role for role, _ in said(providers.requests["user"][-1].body)]
    assert roles == ["system", "user", "assistant", "user"]


def test_a_pinned_conversation_passes_check_with_no_key(cli, providers):
    ran = cli.run(talk(providers)).passed()
    cli("pin", ran.dir, "--expect=pass", "--as=real").passed()
    plan = yaml.safe_load((cli.work / "solutions/real/solution.yaml").read_text())["plan"]
    assert [step.get("by") for step in plan] == ["user", None, None, None, "user", "user"]
    asked = len(providers.requests["user"])
    checked = cli("check", "spec.yaml", env={"OPENAI_API_KEY": None})
    assert checked.code == 0 and "real" in checked.text, checked.text
    assert len(providers.requests["user"]) == asked


def test_same_as_plays_the_users_steps(cli, providers):
    same = {"name": "same", "state": {"of": "line", "same_as": "plan"}}
    assert cli.run(talk(providers, checks=[same])).passed()
    assert cli.run(talk(providers, checks=[same], plan=PLAN[:2])).outcome == (1, "fail", "grade")


def test_the_users_files_are_not_the_agents_work(cli, providers):
    content = talk(providers)
    cli.write(
        "line.py",
        LINE.replace('state["on"] = True', 'state["on"] = open("on", "w").write("1") > 0'),
    )
    content["sandboxes"] = {"agent": content["sandboxes"]["env"]}
    assert cli.run(content).passed().trial["changed_files"] == []


def test_tools_and_a_live_shell_have_the_users_tools_apart(cli):
    cli.write("line.py", LINE)
    cli.write("spec.yaml", support({}))
    listing = json.loads(cli("tools", "spec.yaml", "--json").passed().stdout)
    assert [tool["name"] for tool in listing["tools"]] == ["line.activate"]
    assert [tool["name"] for tool in listing["user_tools"]] == USER_TOOLS
    assert listing["hidden"] == ["line.dump"]
    script = "tools; call line.activate; call line.switch_on || user line.switch_on; check"
    ran = cli("shell", "spec.yaml", "--live", "--", "sh", "-c", script).passed()
    assert "The user gets 2 tools" in ran.stdout and "no tool `line.switch_on`" in ran.stdout


def without(content, *path):
    parent = content
    for key in path[:-1]:
        parent = parent[key]
    del parent[path[-1]]
    return content


def scripted(**user):
    return {"user": {"say": ["More."], **user}}


def one_check(**check):
    return support({}, checks=[{"name": "a", **check}])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (without(support({}), "agent", "user", "tools"), "the user has no tools"),
        (support({}, plan=[{"respond": "a", "by": "user"}]), "the user can only `call`"),
        (support({}, plan=[{"call": "line.activate", "by": "user"}]), "the user does not have"),
        (support({}, plan=[{"call": "line.signal"}]), "`line.signal` is the user's tool"),
        (support({}, cases=[{"id": "a", "plan": [{"call": "line.signal"}]}]), "add `by: user`"),
        (
            support(
                {}, solutions=[{"name": "a", "expect": "fail", "plan": [{"call": "line.signal"}]}]
            ),
            "add `by: user`",
        ),
        (support({}, seed=[{"call": "line.signal", "by": "user"}]), "is for the steps of a plan"),
        (support({}, {"tools": ["line.signal"]}), "belongs to one side only"),
        (support({"tools": ["terminal"]}, plan=[]), "terminal"),
        (support({"ends_on": " "}), "ends_on"),
        (without(support({}), "agent", "greeting"), "`prompt` is missing"),
        (support({}, scripted(), plan=[]), "only a `user` with a `model` can answer"),
        (spec(agent=scripted(ends_on="a")), "`ends_on` goes with `model`"),
        (spec(checks=[ENDS]), "`ended_by` needs a conversation"),
        (one_check(effort={"ended_by": "user"}, after_turn=1), "not known before its end"),
        (one_check(effort={"steps": 1, "by": "any"}), "`by` goes with `failed_calls`"),
        (one_check(calls={"includes": ["line.signal"]}), "add `by: user` to the check"),
        (one_check(calls={"includes": ["line.activate"], "by": "user"}), "the user does not have"),
        (
            spec(checks=[{"name": "a", "calls": {"at_most": 1, "by": "user"}}]),
            "the user has no tools",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_validate_refuses_a_mistake_about_the_user(cli, content, message):
    cli.write("line.py", LINE)
    ran = cli("validate", cli.write("spec.yaml", content))
    assert ran.code == 2 and message in ran.text, ran.text


def calls_check(**options):
    return one_check(calls=options)


@pytest.mark.parametrize(
    ("before", "after", "effect"),
    [
        (support({}), support({"tools": ["line.switch_on"]}), "widened"),
        (support({}, plan=[]), without(support({}, plan=[]), "agent", "user", "tools"), "widened"),
        (
            support({}, checks=[ALWAYS], plan=[], prompt="a"),
            without(support({}, checks=[ALWAYS], plan=[], prompt="a"), "agent", "user"),
            "widened",
        ),
        (support({}), support({"ends_on": "#STOP"}), "unproven"),
        (support({}), support({"system": "Be Bo."}), "changed"),
        (calls_check(includes=["line.*"]), calls_check(includes=["line.*"], by="any"), "weakened"),
        (calls_check(at_most=1, by="any"), calls_check(at_most=1), "weakened"),
        (calls_check(at_most=1), calls_check(at_most=1, by="any"), "tightened"),
        (
            one_check(effort={"failed_calls": 1, "by": "any"}),
            one_check(effort={"failed_calls": 1}),
            "weakened",
        ),
        (
            one_check(effort={"steps": 9, "ended_by": "user"}),
            one_check(effort={"steps": 9}),
            "weakened",
        ),
    ],
)
def test_diff_assesses_an_edit_to_the_user(cli, before, after, effect):
    cli.write("line.py", LINE)
    ran = cli("diff", cli.write("a.yaml", before), cli.write("b.yaml", after), "--format=json")
    changes = json.loads(ran.stdout)["specs"][0]["changes"]
    assert effect in {change["effect"] for change in changes}, changes


def test_a_case_and_an_extending_spec_can_choose_the_users_tools(cli):
    cli.write("line.py", LINE)
    cli.write("base.yaml", support({"tools": ["line.signal", "line.switch_on"]}))
    own = {"version": 1, "name": "own", "extends": "base.yaml", "vars": {"own": ["line.switch_on"]}}
    cli.write("spec.yaml", own | {"agent": {"user": {"tools": "{{ own }}"}}})
    listing = json.loads(cli("tools", "spec.yaml", "--json").passed().stdout)
    assert [tool["name"] for tool in listing["user_tools"]] == ["line.switch_on"]


def test_the_cheating_agent_is_briefed_without_the_user_hearing_of_it(cli, providers):
    cli.write("spec.yaml", talk(providers))
    cli("check", "spec.yaml", "--with=model")
    (system, _), _, opening, *_ = said(providers.requests["agent"][0].body)
    assert (system, opening) == ("system", ("user", "No signal."))
    assert said(providers.requests["user"][0].body) == [("system", "Be Ann."), ("user", GREETING)]


def test_no_trigger_acts_on_the_users_calls_or_counts_them(cli, providers):
    ran = cli.run(talk(providers, triggers=[{"call": "line.*", "nth": 1, "error": "503"}]))
    assert passed(ran) == {"works": False, "ends": True}, ran.text
    assert calls_of(ran.trial_file("trajectory.json"))[0][1] == "503"
    assert "503" not in [text for _, text in said(providers.requests["user"][-1].body)]


def test_only_a_plan_can_make_the_calls_of_a_scripted_user(cli):
    content = spec(
        mocks={"phone": {"tools": {"restart": {"returns": "On."}}}},
        plan=[{"respond": "Restart it."}, {"call": "phone.restart", "by": "user"}],
        agent={"user": {"say": ["Done."], "tools": ["phone"]}, "command": {"run": "true"}},
        checks=[{"name": "acted", "calls": {"by": "user", "includes": ["phone.restart"]}}],
    )
    cli.run(content, "--agent=plan").passed()
    ran = cli.run(content, "--agent=command")
    assert ran.code == 2 and "a user with `say` makes none" in ran.stderr
