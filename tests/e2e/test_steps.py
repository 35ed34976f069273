"""Steps, templates, services and host files, through the command."""

import subprocess

from harness import grader, need_program, running, sleeper, spec, using_all


def test_text_stays_text(cli):
    ran = cli.run(
        """\
version: 1
name: text
x-common: &common {may_fail: false}
vars: {version: 1.10, count: 2, nasty: "$(touch pwned) {{ count }} '\\"", order: {items: [a]}}
seed:
  - {<<: *common, write: data.json, json: [2023-05-15, no, 12:30, "{{ count }}", "n{{ count }}", "{{ order.items }}"]}
  - {run: 'printf "%s|" "$A" "$B" "$C" "{{ count }}" > env.txt', env: {A: 007, B: "{{ version }}", C: "{{ nasty }}"}}
  - {run: [printf, "%s", "{{ nasty }} ${#x}"], save: listed}
state:
  data: {read: data.json}
  env: {read: env.txt, format: text}
  absent: {read: nope.json, default: []}
prompt: "{{ listed.stdout }}"
agent: {plan: []}
scoring: {checks: [{name: nothing ran, command: {run: test ! -e pwned}}]}
""",
        "--var",
        "count=3",
    ).passed()
    nasty = "$(touch pwned) {{ count }} '\""
    assert ran.trial_file("environment-state.json")["seed"] == {
        "data": ["2023-05-15", "no", "12:30", 3, "n3", ["a"]],
        "env": f"007|1.10|{nasty}|{{{{ count }}}}|",
        "absent": [],
    }
    assert ran.trial_file("task-instance.json")["prompt"] == nasty + " ${#x}"


def test_bad_flags_are_refused(cli):
    for flags, words in [
        (["--var", "cuont=1"], "did you mean `count`"),
        (["--var", "count=many"], "is not a number"),
        (["--agent", "nope"], "did you mean `nop`"),
        (["--backend", "locale"], "did you mean `local`"),
    ]:
        ran = cli.run(spec(vars={"count": 1}), *flags)
        assert ran.code == 2 and words in ran.stderr and not ran.dir.exists()


def test_a_failing_step_ends_the_plan_unless_it_may_fail(cli):
    plan = [
        {"run": "exit 124", "may_fail": True, "save": "first"},
        {"write": "code", "text": "{{ first.exit_code }}"},
        {"run": "sleep 60", "timeout": "200ms"},
        {"run": "touch reached"},
    ]
    ran = cli.run(
        spec(plan=plan, checks=[grader("cat code; test ! -e reached || echo reached", equals=124)])
    ).passed()
    assert "timed out after 0.2s" in ran.trial["agent_ended"]


def test_a_failed_step_leads_with_its_cause(cli):
    seed = [
        {"run": ["nosuch"], "background": True, "may_fail": True, "save": "x"},
        {"run": ["sh", "-c", "echo a; echo {{ x.exit_code }}; exit 1"]},
    ]
    assert (
        "error in seed: seed step failed: the command exited with 1: 127\n"
        in cli.run(spec(seed=seed)).stdout
    )


def test_loops_in_a_template_are_bounded(cli):
    fine = "{% for a in 'xy' if a != 'z' %}{{ loop.length }}{{ a }}{% endfor %}"
    endless = "{% set r = range(99999) %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}"
    plan = [{"write": "a", "text": fine}, {"respond": endless}]
    ran = cli.run(spec(plan=plan))
    assert "past the limit of 10,000,000 rounds" in ran.text
    cli.run(spec(plan=plan[:1], checks=[grader("cat a", equals="2x2y")])).passed()


def test_services_start_in_order_and_know_each_others_ports(anywhere):
    fetch = "import os, urllib.request as u; print(u.urlopen(f'http://127.0.0.1:{os.environ[\"PORT_WEB\"]}/a').read())"
    services = {
        "web": {
            "run": "echo served > a; exec python3 -m http.server -b 127.0.0.1 $PORT",
            "ready": {"run": ["python3", "-c", fetch]},
        },
        "copier": {"run": "cp a b", "after": ["web"], "ready": {"read": "b"}},
        "late": {"run": "cp seeded c; exec sleep 300", "after": ["seed"], "ready": {"read": "c"}},
    }
    checks = [
        grader(["python3", "-c", fetch], contains="served"),
        grader("cat b c", "files", equals="served\nseed"),
    ]
    seed = [{"write": "seeded", "text": "seed"}]
    anywhere.run(spec(sandboxes={"box": {"services": services}}, seed=seed, checks=checks)).passed()


def test_only_what_the_agent_started_is_stopped(cli):
    alive = "kill -0 $(cat {})"
    seed = [{"run": f"{sleeper()} & echo $! > seed.pid"}]
    plan = [{"run": f"{(command := sleeper())} & echo $! > agent.pid"}]
    checks = [grader(alive.format("seed.pid"), "seed"), grader(alive.format("agent.pid"), "agent")]
    stopped = cli.run(spec(seed=seed, plan=plan, checks=checks)).checks
    assert (stopped["seed"]["passed"], stopped["agent"]["passed"]) == (True, False)
    cli.run(spec(seed=seed, plan=plan, checks=checks, agent={"keep_processes": True})).passed()
    assert not running(command)


def test_a_copied_folder_leaves_out_what_is_not_the_sandboxs_to_see(cli):
    need_program("git")
    for name in ("app.py", "sub/data.txt", ".env", ".env.local"):
        cli.write(name, "first")
    cli.write("spec.yaml", "")
    (cli.work / "outside").symlink_to("/etc/passwd")
    subprocess.run("git init -q . && git add -A", shell=True, cwd=cli.work, check=True)
    cli.write("app.py", "edited")
    cli.write("forgotten.py", "")
    listing = grader(
        "cd app; find . ! -type d | sort; cat app.py", equals="./app.py\n./sub/data.txt\nedited"
    )
    ran = cli.run(spec(seed=[{"write": "app", "from": "."}], checks=[listing])).passed()
    left_out = ran.read("source-hashes.json")["test"]["."]["left_out"]
    assert set(left_out) == {".git", ".env", ".env.local", "spec.yaml", "outside", "forgotten.py"}
    assert "forgotten.py (not tracked by Git)" in ran.stdout


def test_an_image_is_built_once_and_again_when_a_copied_file_changes(anywhere):
    anywhere.own_cache()
    images = {name: {"copy": {"in": f"{name}.txt"}, "run": ["cp in out"]} for name in ("a", "b")}
    content = using_all(
        {"agent": {"image": "a"}, "b": {"image": "b"}},
        images=images,
        checks=[grader("test -s out", sandbox="b")],
    )

    def built():
        return sorted(
            each["name"]
            for each in anywhere.run(content).passed().read("images.json")
            if not each["cached"]
        )

    anywhere.write("a.txt", sleeper())
    anywhere.write("b.txt", sleeper())
    assert [built(), built()] == [["a", "b"], []]
    anywhere.write("b.txt", sleeper())
    assert built() == ["b"]


def test_two_runs_at_once_build_an_image_once(cli):
    cli.own_cache()
    path = cli.write(
        "spec.yaml", using_all({"box": {"image": "a"}}, images={"a": {"run": ["sleep 2"]}})
    )
    runs = [cli.start(path), cli.start(path)]
    assert sorted(each.finish().passed().read("images.json")[0]["cached"] for each in runs) == [
        False,
        True,
    ]


def test_persisted_files_come_back_and_processes_do_not(anywhere):
    box = {
        "persist": "notes",
        "env": {"T": "{{ secrets.T }}"},
        "services": {
            "a": {
                "run": "echo >> boots; touch up$PORT; exec sleep 300",
                "ready": {"run": "test -e up$PORT_A"},
            }
        },
    }
    plan = [
        {
            "run": "a=$(wc -c < ticks); sleep 0.3; [ $a = $(wc -c < ticks) ] && wc -l < boots",
            "save": "x",
        },
        {"run": "while sleep 0.05; do echo >> ticks; done &"},
        {"respond": "{{ x.stdout }}"},
    ]
    content = spec(
        secrets=["T"],
        sandboxes={"box": box},
        seed=[{"run": "touch ticks"}],
        plan=plan,
        agent={"keep_processes": True},
    )
    for boots in (1, 2):
        content["scoring"]["checks"] = [{"name": "boots", "response": {"equals": boots}}]
        assert (
            "its snapshot may hold them"
            in anywhere.run(content, env={"T": "a-secret"}).passed().stdout
        )
