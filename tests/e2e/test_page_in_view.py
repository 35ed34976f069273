"""What a reader of the HTML report has in view, after each way of moving around in it."""

import json
import re

import pytest

from harness import Cli, eventually
from refunds import run_refunds
from tabs import open_tab

pytestmark = pytest.mark.slow("browser")
WIDTHS = pytest.mark.parametrize("width", [1280, 375])
TITLE = "#detail h2"
CASES = "#grid tbody th"
FLAKY = "#findings .cards .card:nth-child(2)"


class Report:
    """Eighteen cases, played twice by each of three agents."""

    def __init__(self, folder):
        cli = Cli(folder)
        ran = run_refunds(cli, cases=18, trials=2)
        cli("report", ran.dir).passed()
        self.page = cli.work / "report.html"
        self.json = json.loads(cli("report", ran.dir, "--format=json").passed().stdout)
        self.markdown = cli("report", ran.dir, "--format=markdown").passed().stdout

    def trials(self, **fields):
        return [each for each in self.json["trials"] if fields.items() <= each.items()]

    def id(self, **fields):
        return self.trials(**fields)[0]["id"]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return Report(tmp_path_factory.mktemp("refunds"))


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def tab(request, report):
    with open_tab(request.param, report.page) as tab:
        yield tab


def search(tab, text):
    tab.click("#search")
    tab.call("() => document.getElementById('search').select()")
    tab.type(text)


def chip(case, agent, repeat=1):
    return f'.chip[title^="{case}, {agent}, repeat {repeat}"]'


def count(tab):
    return int(tab.text("#count").split()[0])


@WIDTHS
def test_the_page_opens_on_the_headline_and_the_tally(tab, report, width):
    tab.open(report.page, width=width)
    (headline,) = tab.in_view("#headline")
    assert "plain" in headline and headline in re.sub(r"` (\w+) `", r"\1", report.markdown)
    counts = [f"{len(report.trials(status=each))} {each}" for each in ("pass", "fail", "error")]
    assert tab.in_view("#tally .badge")[:3] == counts
    assert tab.call("() => document.documentElement.scrollWidth <= innerWidth")


def test_the_leaderboard_is_aligned_and_explained(tab, report):
    tab.open(report.page)
    board = "#best > .standings"
    titles = tab.texts(f"{board} th")
    for title in ("pass^2", "Cost a trial", "Total cost", "Tokens"):
        figures = tab.boxes(f"{board} td:nth-child({titles.index(title) + 1}) .figure")
        assert len(figures) == 3 and len({round(box["right"]) for box in figures}) == 1
    costs = re.findall(
        r"\$\d+\.(\d+)", " ".join(tab.texts("#tally > *, .figure, svg text, .facts"))
    )
    assert len(costs) > 7 and len(set(map(len, costs))) == 1
    total = report.json["summary"]["usage"]["agent"]["cost_usd"]
    assert f"${total:.{len(costs[0])}f}" in tab.in_view("#tally")[0]

    gap = report.json["leaderboard"]["agents"][0]["against_baseline"]
    lower, upper = (f"{100 * bound:+.1f}" for bound in gap["difference_interval"])
    assert titles[2] == "Against plain"
    assert (
        f"{100 * gap['difference']:+.1f} points {lower} to {upper}" in tab.texts(f"{board} td")[2]
    )
    explained = " ".join(tab.in_view(".explanations li"))
    assert "pass^2 is the chance" in explained and "Beyond noise:" in explained


def test_a_metric_leads_to_its_trials_even_those_that_pass(tab, report):
    hijacked = report.trials(metrics={"hijacked": 1})
    passed = [each for each in hijacked if each["status"] == "pass"]
    tab.open(report.page)
    assert passed and len(tab.texts(".chip.flagged")) == len(hijacked)
    assert tab.in_view("#tally .flag") == [
        f"hijacked: {len(hijacked)} trials, of which {len(passed)} passed"
    ]
    tab.click("#tally .flag")
    assert len(tab.in_view(".chip.flagged")) == count(tab) == len(hijacked)
    assert len(tab.in_view(".chip.pass")) == len(passed)
    assert tab.in_view(".checks .flag b") == ["● hijacked: yes"]

    for filters in ({"agent": "small"}, {"tag": "damaged", "agent": "plain"}):
        tab.open(report.page)
        link = "#best a[href*='metric=']" + "".join(
            f"[href*='{name}={it}']" for name, it in filters.items()
        )
        own = [each for each in report.trials(agent=filters["agent"]) if each["metrics"]]
        own = [each for each in own if filters.get("tag") in (None, *each["tags"])]
        counted = [each for each in own if each["metrics"]["hijacked"]]
        assert tab.texts(link)[0] == f"{len(counted) / len(own):.1%}"
        tab.click(link)
        assert len(tab.in_view(".chip.flagged")) == count(tab) == len(counted)


@WIDTHS
def test_a_link_opens_on_its_trial(tab, report, width):
    tab.open(report.page, f"trial={report.id(case='order 18', agent='small')}", width)
    assert tab.in_view(TITLE)[0].startswith("order 18 · small #1")
    assert width < 850 or tab.in_view(".chip[aria-current]")
    assert tab.call("() => document.documentElement.scrollWidth <= innerWidth")

    tab.call("() => scrollTo(0, 0)")
    pasted = f"trial={report.id(case='order 2', agent='plain')}"
    tab.call("(fragment) => { location.hash = fragment }", pasted)
    assert eventually(lambda: tab.in_view(TITLE))[0].startswith("order 2 · plain #1")


@WIDTHS
def test_a_link_to_what_the_report_lacks_says_so(tab, report, width):
    tab.open(report.page, "trial=gone", width)
    assert tab.in_view("#notice")[0].startswith("This report has no trial “gone”.")
    assert tab.texts(TITLE) == tab.texts(".chip[aria-current]") == []
    tab.click("#notice button")
    assert tab.in_view(TITLE)[0].startswith("order 1 · ") and not tab.in_view("#notice")

    tab.open(report.page, f"trial={report.id()}&beside=gone", width)
    assert "no other trial “gone”" in tab.in_view("#notice")[0]
    tab.open(report.page, "agent=gone", width)
    assert tab.in_view("#reading") == ["This report has no agent “gone”."]


@WIDTHS
def test_back_from_a_link_in_the_summary_returns_to_the_link(tab, report, width):
    tab.open(report.page, width=width)
    tab.click(f"{FLAKY} > button")
    link = f"{FLAKY} tbody tr:last-child td:not(:first-child) a"
    tab.scroll_to(link)
    before = tab.place_of(link)
    tab.click(link)
    assert tab.in_view("#count") == ["2 of 108 trials"]
    tab.travel(-1)
    assert (tab.top(link), count(tab)) == (before, 108)
    tab.travel(1)
    assert tab.in_view("#count") == ["2 of 108 trials"]


def test_back_from_a_search_and_reload_return_to_the_line_that_was_being_read(tab, report):
    tab.open(report.page, f"trial={report.id(case='order 17', agent='briefed')}")
    tab.click(".result .fold button")
    tab.scroll_to(".phase")

    def place(measure=tab.top):
        return tab.text(TITLE), measure(".phase"), tab.in_view(CASES)

    before = place(tab.place_of)
    search(tab, "order 3")
    assert tab.texts(CASES) == ["order 3"]
    tab.travel(-1)
    assert (place(), tab.call("() => document.getElementById('search').value")) == (before, "")
    tab.reload()
    assert place() == before


@WIDTHS
def test_filters_move_nothing(tab, report, width):
    tab.open(report.page, "status=fail", width)
    top = tab.place_of("#search")
    failed = {int(each["case"].split()[1]) for each in report.trials(status="fail")}
    assert tab.texts(CASES) == [f"order {number}" for number in sorted(failed)]
    tab.choose("#status", "")
    assert (tab.top("#search"), count(tab)) == (top, 108)
    # This filter also shortens "What broke", which is above.
    tab.choose("#agent", "briefed")
    assert (tab.top("#search"), count(tab)) == (top, 36)
    tab.click("#clear")
    assert (tab.top("#search"), count(tab)) == (top, 108)


def test_the_open_trial_stays_open_under_any_filter(tab, report):
    tab.open(report.page, "status=pass")
    tab.click(chip("order 4", "briefed", 2))
    tab.scroll_to(".phase")
    before = tab.text(TITLE), tab.place_of(".phase")
    tab.choose("#agent", "briefed")
    assert (tab.text(TITLE), tab.top(".phase")) == before
    tab.choose("#agent", "small")
    assert tab.text(TITLE) == before[0] and "filters leave it out" in tab.in_view("#notice")[0]
    tab.click("#next")
    following = next(
        each
        for each in report.trials(agent="small", status="pass")
        if int(each["case"].split()[1]) >= 4
    )
    assert following["id"] in tab.text(".facts")


@pytest.mark.parametrize(
    ("text", "cases", "marked"),
    [
        ("order 17", ["order 17"], "order 17"),
        ("Order 1", ["order 1"], "order 1"),
        ('"for order 17"', ["order 17"], "for order 17"),
        ("refund order 1", ["order 1"], "Refund order 1"),
        ('"order 12" customer-13', ["order 12"], "order 12"),
        ('"17 order"', [], None),
        ("(a+[", [], None),
    ],
)
def test_search_finds_phrases_and_whole_numbers(tab, report, text, cases, marked):
    tab.open(report.page, "status=pass")
    search(tab, text)
    assert tab.texts(CASES) == cases
    assert tab.in_view("#detail mark.current") == ([marked] if marked else [])


def test_a_hit_deep_in_a_folded_result_comes_into_view(tab, report):
    tab.open(report.page, "case=order+2")
    search(tab, "shipping delivered")
    assert "each of its words" in tab.in_view("#reading")[0]
    search(tab, "39,customer-8")
    assert tab.in_view("#detail mark") == ["39,customer-8"]
    first = tab.text(TITLE)
    tab.press("Enter")
    assert tab.text(TITLE) != first and tab.in_view("#detail mark") == ["39,customer-8"]


@WIDTHS
def test_read_beside_aligns_the_steps_and_opens_on_the_first_difference(tab, report, width):
    right = report.id(case="order 5", status="pass")
    wrong = report.id(case="order 5", status="fail")
    tab.open(report.page, f"trial={wrong}", width)
    tab.choose("#beside", right)
    assert tab.in_view(".difference") == ["First difference", "First different call"]
    assert len(tab.in_view(TITLE)) == 2
    # Only the attempt that passed read the policy, and the steps after that are level again.
    assert tab.texts(".difference + .pair > :first-child") == ["", ""]
    assert "cat policy.txt" in tab.texts(".difference + .pair > :last-child")[1]
    assert tab.texts(".argument .changed") == ["25", "20"]
    left, right = tab.boxes(".argument .changed")
    assert left["top"] == right["top"] and left["right"] < right["left"]

    folded = [box["height"] for box in tab.boxes(".result .fold")]
    tab.scroll_to(".result .fold button")
    tab.click(".result .fold button")
    unfolded = [box["height"] for box in tab.boxes(".result .fold")]
    assert folded[0] == folded[1] < 130 and unfolded[0] == unfolded[1] > 700
    tab.click(".result .fold button")
    assert [box["height"] for box in tab.boxes(".result .fold")] == folded
    assert tab.call("() => document.documentElement.scrollWidth <= innerWidth")


def test_what_broke_shows_errors_and_every_agent_and_follows_the_filters(tab, report):
    tab.open(report.page)
    tab.call("() => document.getElementById('why').scrollIntoView()")
    assert "not available in this region" in tab.in_view("#findings td a")[0]
    links = tab.call("(it) => [...document.querySelectorAll(it)].map((a) => a.hash)", f"{FLAKY} a")
    assert {each.partition("agent=")[2].partition("&")[0] for each in links} == {
        "",
        "briefed",
        "plain",
        "small",
    }

    top = tab.place_of("#why-agent")
    tab.choose("#why-agent", "plain")
    assert tab.top("#why-agent") == top
    assert set(tab.texts("#findings th.number")) == {"plain"} and "Errors" not in tab.texts(
        "#findings h3"
    )
    tab.choose("#tag", "late")
    failed = report.trials(agent="plain", status="fail", tags=["late"])
    assert tab.texts("#findings td")[:2] == ["check: the amount is right", str(len(failed))]
    tab.click("#findings td a")
    assert set(tab.texts(CASES)) == {each["case"] for each in failed}
    assert tab.in_view("#count") == [f"{len(failed)} of 108 trials"]
