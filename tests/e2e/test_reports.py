"""The report formats other than the page, through the real command."""

import csv
import io
import json
import os
import shutil

import pytest
from junitparser import JUnitXml
from markdown_it import MarkdownIt

from harness import Cli, grader, spec
from report_spec import HOSTILE_TEXTS
from vercel_eval.text import printable


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    """Two shards, moved after they ran. One case passes, one breaks and the nasty ones fail."""
    cli = Cli(tmp_path_factory.mktemp("reports"))
    content = spec(
        cases=[{"id": v, "v": v} for v in ["good", "broken", *HOSTILE_TEXTS]],
        seed=[{"run": ["test", "{{ v }}", "!=", "broken"]}, {"write": "note", "text": "before"}],
        state={
            "note": {
                "run": ["python3", "-c", "import json; print(json.dumps(open('note').read()))"]
            }
        },
        plan=[{"write": "note", "text": "{{ v }}"}, {"respond": "{{ v }}"}],
        checks=[{"name": "says good", "response": {"equals": "good"}}],
    )
    runs = [
        cli.run(content, "--shard", f"{n}/2", "--keep", "never", "--junit", f"new/{n}.xml")
        for n in (1, 2)
    ]
    assert sum(JUnitXml.fromfile(str(cli.work / f"new/{n}.xml")).tests for n in (1, 2)) == 7
    return [ran.dir.rename(cli.folder / f"moved-{ran.dir.name}") for ran in runs]


def edited(cli, folder, change):
    copy = shutil.copytree(folder, cli.folder / "edited")
    result = json.loads((copy / "result.json").read_text())
    (copy / "result.json").write_text(json.dumps(result | change(result)))
    return copy


def test_junit_tells_failures_from_errors_and_counts_a_run_once(cli, shards):
    cli("report", *shards, shards[0], "--output", "out/all.xml").passed()
    xml = JUnitXml.fromfile(str(cli.work / "out/all.xml"))
    assert (xml.tests, xml.failures, xml.errors, xml.skipped) == (7, 5, 1, 0)
    assert {case.name for suite in xml for case in suite} >= {
        f"{printable(v)} [plan] #1" for v in HOSTILE_TEXTS
    }


def test_junit_is_written_through_a_link_although_stdout_is_closed(cli):
    (cli.work / "link.xml").symlink_to("real.xml")
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as closed:
        cli.run(spec(), "--trials=6", "--json", "--junit=link.xml", stdout=closed).passed()
    assert JUnitXml.fromfile(str(cli.work / "real.xml")).tests == 6


def test_an_unwritable_junit_path_is_refused_only_before_the_run(cli):
    early = cli.run(spec(), "--junit=spec.yaml/j.xml")
    assert early.code == 2
    assert "cannot write" in early.stderr
    assert not early.dir.exists()
    (cli.work / "link.xml").symlink_to("missing/real.xml")
    late = cli.run(spec(), "--json", "--junit=link.xml")
    assert late.code == 3
    assert json.loads(late.stdout)["status"] == "pass"
    assert "cannot write" in late.stderr


def test_a_near_miss_is_not_rounded_to_full_marks(cli):
    ran = cli.run(spec(checks=[grader("echo 0.9996", score="stdout")]), "--keep=never")
    assert "score 0.999 is below 1" in ran.stdout
    assert "fail  score 0.999" in ran.stdout
    assert "| 0.999 |" in cli("report", ran.dir, "--format=markdown").passed().stdout


def test_csv_cells_are_never_formulas(cli, shards):
    rows = csv.DictReader(io.StringIO(cli("report", *shards, "--format", "csv").passed().stdout))
    harmless = {printable(value) for value in HOSTILE_TEXTS if value != "=1+1"}
    assert {row["case"] for row in rows} == {"good", "broken", "'=1+1", *harmless}


def test_markdown_keeps_values_in_code_spans(cli, shards):
    markdown = cli("report", *shards, "--format", "markdown").passed().stdout
    inline = []
    for token in MarkdownIt().enable("table").parse(markdown):
        inline += token.children or []
    assert {each.type for each in inline} == {"text", "code_inline"}
    spans = {each.content for each in inline if each.type == "code_inline"}
    assert {printable(value).replace("|", "¦") for value in HOSTILE_TEXTS} <= spans
    assert not any("someone" in each.content for each in inline if each.type == "text")


def test_unfinished_runs_and_changed_specs_are_flagged(cli, shards):
    changes = {"status": "interrupted", "specs": [{"name": "test", "digest": "other"}]}
    other = edited(cli, shards[1], lambda result: changes | {"planned": result["planned"] + 2})
    report = json.loads(cli("report", shards[0], other, "--format", "json").passed().stdout)
    warnings = " ".join(report["warnings"])
    for words in ("unfinished", "2 trials that never started", "differs"):
        assert words in warnings
    xml = JUnitXml.fromstring(cli("report", shards[0], other, "--format", "junit").stdout.encode())
    assert (xml.errors, xml.skipped) == (2, 2)


def test_a_runs_folder_is_not_written_to_unasked(cli, shards):
    cli.work = shards[0]
    ran = cli("report", ".")
    assert ran.code == 2
    assert "--output" in ran.stderr
    assert not (shards[0] / "report.html").exists()


def test_shards_that_lack_one_do_not_pass_for_the_whole(cli):
    content = spec(cases=[{"id": id} for id in "abc"])
    one, two, three = (cli.run(content, f"--shard={index}/3").dir for index in (1, 2, 3))
    partial = json.loads(cli("report", one, three, "--format=json").stdout)
    assert (partial["status"], partial["warnings"]) == (
        "interrupted",
        ["The report lacks 1 shard: 2/3."],
    )
    whole = json.loads(cli("report", one, two, three, "--format=json").stdout)
    assert (whole["status"], whole["warnings"]) == ("pass", [])
