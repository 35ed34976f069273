"""Every report format, through the real command."""

import csv
import io
import json
import os
import shutil
from contextlib import contextmanager

import pytest
from junitparser import JUnitXml
from markdown_it import MarkdownIt
from playwright.sync_api import sync_playwright

from harness import Cli, grader, need_program, spec
from vercel_eval.text import printable

NASTY = [
    'it\'s "quoted" $(id) {{ 7*7 }} $data',
    "</script><img src=x><!--",
    "=1+1",
    "`` a\\|b @someone [x](y) **z**",
    "red\x1b[31m\x07",
]


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    """Two shards, moved after they ran. One case passes, one breaks and the nasty ones fail."""
    cli = Cli(tmp_path_factory.mktemp("reports"))
    content = spec(
        cases=[{"id": v, "v": v} for v in ["good", "broken", *NASTY]],
        seed=[{"run": ["test", "{{ v }}", "!=", "broken"]}, {"write": "note", "text": "before"}],
        state={"note": {"run": ["python3", "-c", "import json; print(json.dumps(open('note').read()))"]}},
        plan=[{"write": "note", "text": "{{ v }}"}, {"respond": "{{ v }}"}],
        checks=[{"name": "says good", "response": {"equals": "good"}}],
    )
    runs = [cli.run(content, "--shard", f"{n}/2", "--keep", "never", "--junit", f"new/{n}.xml") for n in (1, 2)]
    assert sum(JUnitXml.fromfile(str(cli.work / f"new/{n}.xml")).tests for n in (1, 2)) == 7
    return [ran.dir.rename(cli.folder / f"moved-{ran.dir.name}") for ran in runs]


def edited(cli, folder, change):
    copy = shutil.copytree(folder, cli.folder / "edited")
    result = json.loads((copy / "result.json").read_text())
    (copy / "result.json").write_text(json.dumps(result | change(result)))
    return copy


@contextmanager
def browse(path):
    need_program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        page, requests, errors = browser.new_page(offline=True), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))
        page.goto(path.as_uri())
        yield page
        browser.close()
    assert (requests, errors) == ([path.as_uri()], [])


def test_junit_tells_failures_from_errors_and_counts_a_run_once(cli, shards):
    cli("report", *shards, shards[0], "--output", "out/all.xml").passed()
    xml = JUnitXml.fromfile(str(cli.work / "out/all.xml"))
    assert (xml.tests, xml.failures, xml.errors, xml.skipped) == (7, 5, 1, 0)
    assert {case.name for suite in xml for case in suite} >= {f"{printable(v)} [plan] #1" for v in NASTY}


def test_junit_is_written_through_a_link_although_stdout_is_closed(cli):
    (cli.work / "link.xml").symlink_to("real.xml")
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as closed:
        cli.run(spec(), "--trials=6", "--json", "--junit=link.xml", stdout=closed).passed()
    assert JUnitXml.fromfile(str(cli.work / "real.xml")).tests == 6


def test_an_unwritable_junit_path_is_refused_only_before_the_run(cli):
    early = cli.run(spec(), "--junit=spec.yaml/j.xml")
    assert early.code == 2 and "cannot write" in early.stderr and not early.dir.exists()
    (cli.work / "link.xml").symlink_to("missing/real.xml")
    late = cli.run(spec(), "--json", "--junit=link.xml")
    assert (late.code, json.loads(late.stdout)["status"]) == (3, "pass") and "cannot write" in late.stderr


def test_a_near_miss_is_not_rounded_to_full_marks(cli):
    ran = cli.run(spec(checks=[grader("echo 0.9996", score="stdout")]), "--keep=never")
    assert "score 0.999 is below 1" in ran.stdout and "fail  score 0.999" in ran.stdout
    assert "| Mean score | 0.999 |" in cli("report", ran.dir, "--format=markdown").passed().stdout


def test_csv_cells_are_never_formulas(cli, shards):
    rows = csv.DictReader(io.StringIO(cli("report", *shards, "--format", "csv").passed().stdout))
    assert {row["case"] for row in rows} == {"good", "broken", "'=1+1", *map(printable, NASTY)} - {"=1+1"}


def test_markdown_keeps_values_in_code_spans(cli, shards):
    tokens = MarkdownIt().enable("table").parse(cli("report", *shards, "--format", "markdown").passed().stdout)
    inline = [child for token in tokens for child in token.children or ()]
    assert {each.type for each in inline} == {"text", "code_inline"}
    assert {printable(v).replace("|", "¦") for v in NASTY} <= {e.content for e in inline if e.type == "code_inline"}
    assert not any("someone" in each.content for each in inline if each.type == "text")


def test_unfinished_runs_and_changed_specs_are_flagged(cli, shards):
    changes = {"status": "interrupted", "specs": [{"name": "test", "digest": "other"}]}
    other = edited(cli, shards[1], lambda result: changes | {"planned": result["planned"] + 2})
    warnings = " ".join(json.loads(cli("report", shards[0], other, "--format", "json").passed().stdout)["warnings"])
    assert all(words in warnings for words in ("unfinished", "2 trials that never started", "differs"))
    xml = JUnitXml.fromstring(cli("report", shards[0], other, "--format", "junit").stdout.encode())
    assert (xml.errors, xml.skipped) == (2, 2)


def test_a_runs_folder_is_not_written_to_unasked(cli, shards):
    cli.work = shards[0]
    ran = cli("report", ".")
    assert (ran.code, "--output" in ran.stderr, (shards[0] / "report.html").exists()) == (2, True, False)


def test_html_shows_each_trial_as_text(cli, shards):
    assert cli("report", *shards).passed().stdout.strip() == str(cli.work / "report.html")
    with browse(cli.work / "report.html") as page:
        for value in map(printable, NASTY):
            page.fill("#search", value)
            page.click(".chip")
            assert page.text_content("#grid tbody th") == value
            assert page.locator(".said pre").last.text_content() == value
            assert page.locator(".removed pre, .added pre").all_text_contents() == ["before", value]
            assert "good" in page.text_content(".checks .fail pre")
            assert " · score 0 · " in page.text_content("#trial")
        assert (page.locator(".phase").count(), page.locator("img").count()) == (7, 0)


@pytest.mark.slow
def test_two_thousand_trials(cli, shards):
    def many(result):
        trial = next(each for each in result["trials"] if each["status"] == "fail")
        trial["checks"][0]["detail"] = "long " * 1000
        return {"trials": [trial | {"id": f"t{n}", "case": f"case-{n}"} for n in range(2000)]}

    big = edited(cli, shards[0], many)
    assert len(cli("report", big, "--format", "markdown").passed().stdout) < 65_000
    cli("report", big).passed()
    assert (cli.work / "report.html").stat().st_size < 5_000_000
    with browse(cli.work / "report.html") as page:
        assert page.locator(".chip").count() == 200
        page.click("#more")
        assert page.locator(".chip").count() == 400
        page.fill("#search", "case-1999")
        page.click(".chip")
        assert "case-1999" in page.text_content("#trial h2")
