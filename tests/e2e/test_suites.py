"""Many cases and trials: case files, scheduling, resume and artifacts."""

import json
import signal
from collections import Counter

import pytest

from harness import eventually, grader, spec, statuses
from vercel_eval.errors import SpecError
from vercel_eval.spec.load import load

CLEAN = 'id,word,count\na,"two\nlines, é",1\nb,007,2.5\n'
CASES = {
    "a": {"id": "a", "word": "two\nlines, é", "count": 1},
    "b": {"id": "b", "word": "007", "count": 2.5},
}
HOSTILE_TEXTS = [
    'it\'s "quoted"',
    "$(touch pwned) `id`",
    "{{ 7*7 }} {% raw %}",
    "<b>x</b>",
    "=1+1",
    "../../up",
]


def cases_of(cli, name, content):
    cli.write(name, content)
    path = cli.write("spec.yaml", spec(vars={"word": "", "count": 0}, cases=name))
    return {case.id: case.vars for case in load(path).cases}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("c.csv", CLEAN),
        ("c.csv", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        ("c.csv", 'id;word;count\na;"two\nlines, é";1\n;;\n\nb;007;2.5'),
        ("c.CSV", 'sep=;\n\nid;word;count;\na;"two\nlines, é";1;\nb;007;2.5;\n'),
        ("c.tsv", 'id\tword\tcount\na\t"two\nlines, é"\t1\nb\t007\t 2.5\n'),
        ("c.csv", 'id, word, count\na, "two\nlines, é", 1\nb, 007, 2.5\n'),
        ("c.json", "\ufeff" + json.dumps(list(CASES.values()), indent="\t")),
        ("c.jsonl", "\r\n\r\n".join(map(json.dumps, CASES.values()))),
        ("c.yaml", list(CASES.values())),
    ],
)
def test_a_case_file_as_people_save_it(cli, name, content):
    assert cases_of(cli, name, content) == CASES


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("c.csv", "id;count\na;2,5\n", "row 2, column 2 (`count`)"),
        ("c.csv", "id;count\na;1.500\n", 'row 2, column 2 (`count`): "1.500" is ambig'),
        ("c.csv", "id;count\na;1.500,00\n", "ambiguous in a file with semicolons"),
        ("c.csv", "id,word,Word\na,x,y\n", "two columns are named `word`"),
        ("c.csv", "id,word\na,one,two\n", "c.csv:2:1: column 3 has a value but no name"),
        ("c.csv", "id,word\na\n", "has 1 cells"),
        ("c.csv", 'id,word\na,"open\nb,x\n', "invalid CSV"),
        ("c.jsonl", '{"Word": "x"}', "did you mean `word`"),
        ("c.csv", "id\na\na\n", "second case has the id `a`"),
        ("c.csv", "id,word\n", "no cases"),
        ("c.csv", CLEAN.encode("cp1252"), "save it as UTF-8"),
        ("c.jsonl", '{"id": 1}\n{"id": }\n', "c.jsonl:2:8"),
        ("c.json", '[{"plan": [{"rn": "x"}]}]', "did you mean `run`"),
    ],
)
def test_an_ambiguous_case_file_names_the_cause(cli, name, content, words):
    with pytest.raises(SpecError) as caught:
        cases_of(cli, name, content)
    assert words in str(caught.value)


def test_case_values_stay_text(cli):
    plan = [
        {"run": 'printf %s "$V" > a', "env": {"V": "{{ v }}"}},
        {"run": ["cat", "a"], "save": "x"},
        {"respond": "{{ x.stdout }}"},
    ]
    checks = [{"name": "same", "response": {"equals": "{{ v }}"}}, grader("test ! -e pwned")]
    ran = cli.run(
        spec(cases=[{"id": v, "v": v} for v in HOSTILE_TEXTS], plan=plan, checks=checks)
    ).passed()
    assert [trial["case"] for trial in ran.result["trials"]] == HOSTILE_TEXTS
    assert len(list((ran.dir / "trials").iterdir())) == len(HOSTILE_TEXTS)


def outcomes(**cases):
    """A spec whose cases pass, fail or break as named."""
    return spec(
        cases=[{"id": id, "does": does} for id, does in cases.items()],
        seed=[{"run": ["test", "{{ does }}", "!=", "error"]}],
        checks=[grader(["test", "{{ does }}", "=", "pass"])],
    )


def test_a_folder_of_specs_by_cases_agents_and_trials(cli):
    answered = {"name": "answered", "response": {"contains": "{{ word }}"}}
    cases = [
        {"id": "a", "word": "x"},
        {"id": "b", "word": "y", "plan": [{"respond": "own plan y"}]},
    ]
    cli.write(
        "evals/one.yaml",
        spec(name="one", cases=cases, trials=2, plan=[{"respond": "x"}], checks=[answered]),
    )
    cli.write("evals/sub/two.yml", spec(name="two"))
    cli.write("evals/compose.yaml", {"services": {}})
    ran = cli.run(cli.work / "evals", "--agent=plan", "--agent=nop", "--keep=never")
    found = Counter(
        (trial["spec"], trial["agent"], trial["status"]) for trial in ran.result["trials"]
    )
    assert found == {
        ("one", "plan", "pass"): 4,
        ("one", "nop", "fail"): 4,
        ("two", "plan", "pass"): 1,
        ("two", "nop", "pass"): 1,
    }
    assert statuses(cli.run(cli.work / "evals", "--case=a", "--trials=1", "--var=word=z")) == [
        "fail"
    ]
    shards = [
        cli.run(cli.work / "evals", f"--shard={index}/2").result["trials"] for index in (1, 2)
    ]
    assert sorted(each["id"] for shard in shards for each in shard) == sorted(
        each["id"] for each in ran.result["trials"] if each["agent"] == "plan"
    )


def test_gates_and_retries(cli):
    mixed = outcomes(a="pass", b="error", c="fail", d="pass")
    ran = cli.run(mixed, "--retries=2", "--min-pass-rate=0.1")
    assert (ran.code, statuses(ran)) == (3, ["pass", "error", "fail", "pass"])
    assert [len(trial["attempts"]) for trial in ran.result["trials"]] == [0, 2, 0, 0]
    assert (
        ran.read(ran.result["trials"][1]["attempts"][1]["dir"] + "/result.json")["failed_phase"]
        == "seed"
    )
    assert statuses(cli.run(mixed, "--fail-fast", "--jobs=1")) == ["pass", "error"]
    half = outcomes(a="pass", b="fail")
    assert [cli.run(half, f"--min-pass-rate={rate}").code for rate in (0.5, 0.51, "nan")] == [
        0,
        1,
        2,
    ]


def test_at_most_five_trials_are_kept(cli):
    ran = cli.run(outcomes(a="fail"), "--trials=8")
    assert (
        sum(bool(trial["kept"]) for trial in ran.result["trials"])
        == len(cli.local_sandboxes())
        == 5
    )
    trial = next(trial["id"] for trial in ran.result["trials"] if trial["kept"])
    shell = cli.spawn(
        "shell", "--trial", trial, ran.dir, "main", "--", "sh", "-c", "echo ready; sleep 60"
    )
    assert shell.process.stdout.readline() == "ready\n"
    shell.process.terminate()
    assert shell.finish().code == 143


@pytest.mark.cold  # so that each part of the run has a hash seed of its own
def test_a_run_resumed_twice_runs_each_finished_trial_once(cli):
    cli.write("seed.txt", "one")
    content = spec(
        vars={"nap": 9},
        seed=[{"write": "a", "from": "seed.txt"}],
        plan=[{"run": ["sleep", "{{ nap }}"]}],
    )
    run = cli.start(content, "--trials=12", "--jobs=2", "--var=nap=0.3")

    def ended():
        return Counter(
            each["trial"]
            for each in run.events()
            if each["type"] == "trial.end" and each["status"] == "pass"
        )

    for number, enough in ((signal.SIGINT, 2), (signal.SIGKILL, 5)):
        eventually(lambda: len(ended()) >= enough)  # noqa: B023
        run.process.send_signal(number)
        run.finish()
        cli.write("seed.txt", "two")
        refused = cli("run", "--resume", run.dir)
        assert refused.code == 2 and "changed in seed.txt, `seed`" in refused.stderr
        cli.write("seed.txt", "one")
        run = cli.spawn("run", "--resume", run.dir, dir=run.dir)
    ran = run.finish().passed()
    assert (
        statuses(ran) == ["pass"] * 12
        and set(ended().values()) == {1}
        and not cli.local_sandboxes()
    )
    assert not (ran.dir / "failure.json").exists()
    assert cli("run", "--resume", run.dir, "--trials=3").code == 2


def test_artifacts_are_collected_without_links_or_secrets(cli):
    plan = [
        {
            "run": r'mkdir out; printf "\377$T" > out/a.bin; ln -s /etc/passwd out/link',
            "env": {"T": "{{ secrets.T }}"},
        }
    ]
    ran = cli.run(
        spec(secrets=["T"], plan=plan, artifacts=["out", {"path": "nope"}]), env={"T": "hush-hush"}
    ).passed()
    out, nope = ran.trial["artifacts"]
    assert [(ran.dir / name).read_bytes() for name in out["files"]] == [b"\xff[secret T]"]
    assert out["files"][0].endswith("/objects/main/out/a.bin") and "No such file" in nope["problem"]
    assert "artifact `nope` was not collected" in ran.stdout


def test_a_column_that_nothing_uses_is_pointed_out(cli):
    cases_of(cli, "c.csv", "id,wrod\na,x\n")
    assert "nothing uses the cases' `wrod`" in cli("validate", "spec.yaml").passed().stderr
    assert cases_of(cli, "c.jsonl", '{"count": "3"}') == {"1": {"word": "", "count": 3}}
