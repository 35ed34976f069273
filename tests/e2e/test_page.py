"""The HTML report, in real browsers."""

import json
import shutil

import pytest

from browser import browse, chromium, expect, firefox
from harness import SERVERS, Cli, eventually, spec
from providers import KEY, Providers, Say
from report_spec import HOSTILE_TEXTS, two_agent_spec
from vercel_eval.text import printable

pytestmark = pytest.mark.slow("browser")
AS_A_PROGRAM = ("--agent=command", "--allow-unisolated")


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def two_agent_run(tmp_path_factory):
    """The run's folder. Its page lies beside it."""
    cli = Cli(tmp_path_factory.mktemp("page"))
    ran = cli.run(two_agent_spec(), "--keep=never", "--retries=1")
    cli("report", ran.dir, "--output", ran.dir.with_suffix(".html")).passed()
    return ran.dir


def page_of(cli, *runs):
    cli("report", *runs).passed()
    return cli.work / "report.html"


def count(page):
    return expect(page.locator("#count"))


def heading(page):
    return expect(page.locator("#detail h2"))


def test_the_work_is_a_folded_patch_of_bounded_size(browser, cli):
    markup = "</script><img src=x onerror=alert(1)>"
    script = f"echo '{markup}' >> a.html; mkdir empty; seq 100000 > long"
    seed = [{"write": "a.html", "text": "old\n"}]
    ran = cli.run(spec(seed=seed, agent={"command": {"run": script}}), *AS_A_PROGRAM).passed()
    with browse(browser, page_of(cli, ran.dir)) as page:
        expect(page.locator(".patch .diff")).to_be_hidden()
        page.get_by_text("Work: 3 changed paths").click()
        expect(page.locator(".patch .added", has_text=markup)).to_be_visible()
        expect(page.locator(".patch .note").first).to_have_text("# Empty folder added: empty")
        expect(page.locator(".patch pre").last).to_contain_text("--diff` prints the rest")
        assert page.locator("#detail img").count() == 0
    assert (cli.work / "report.html").stat().st_size < 400_000


def test_a_reader_finds_who_is_best_and_what_broke(browser, two_agent_run):
    with browse(browser, two_agent_run.with_suffix(".html")) as page:
        assert page.text_content("#headline").startswith("good leads and passes 87.5% of trials")
        good, poor = page.locator(".standings tbody tr").all_text_contents()
        assert good.startswith("good87.5%") and "over 8 of 9 cases" in good
        assert poor.startswith("poor12.5%") and "-75.0 points" in poor and "beyond noise" in poor
        assert "4 trials had to be retried" in page.text_content(".standings")
        page.locator("#why tr", has_text="check: agrees").get_by_text("14").click()
        count(page).to_have_text("14 of 36 trials")
        heading(page).to_have_text("none · poor #1fail")
        for words in ("below pass_at 1", "agrees (weight 1)", "spec.yaml:", "it said no"):
            assert words in page.text_content("#detail")
        page.select_option("#beside", "test.none.good.2")
        heading(page).to_have_text(["none · poor #1fail", "none · good #2fail"])
        page.locator("#best a", has_text="hard").first.click()
        count(page).to_have_text("24 of 36 trials")

        page.click("#clear")
        page.select_option("#agent", "good")
        page.select_option("#status", "fail")
        count(page).to_have_text("2 of 36 trials")
        page.select_option("#status", "")
        page.type("#search", "walrus hard-3")
        count(page).to_have_text("2 of 36 trials")
        page.locator(".chip").last.click()
        expect(page.locator("#detail")).to_contain_text("test.hard-3.good.2")
        page.reload()
        count(page).to_have_text("2 of 36 trials")
        assert page.input_value("#search") == "walrus hard-3"
        assert "test.hard-3.good.2" in page.text_content("#detail")
        page.evaluate("history.back()")
        expect(page.locator("#detail")).to_contain_text("test.hard-3.good.1")
        page.evaluate("history.back()")
        count(page).to_have_text("18 of 36 trials")
        expect(page.locator("#search")).to_have_value("")


def test_the_page_works_by_keyboard_and_on_a_phone(browser, two_agent_run):
    with browse(browser, two_agent_run.with_suffix(".html"), width=375) as page:
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        heading(page).to_have_text("broken · good #1error")
        for words in ("- run:", "end of seed.log", "no broken here", "retried after", "pooryes"):
            assert words in page.text_content("#detail")
        page.keyboard.press("j")
        expect(page.locator("#detail")).to_contain_text("test.broken.good.2")
        page.click("#clear")
        count(page).to_have_text("36 of 36 trials")
        page.locator(".chip[tabindex='0']").focus()
        page.keyboard.press("ArrowDown")
        heading(page).to_have_text("hard-0 · good #1pass")
        assert page.evaluate("document.activeElement.title").startswith("hard-0, good")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_text_stays_text_and_lost_folders_are_named(browser, cli):
    task = spec(
        cases=[{"id": value, "v": value, "tags": [value]} for value in ["lost", *HOSTILE_TEXTS]],
        seed=[{"write": "note", "json": {"it": "before"}}],
        state={"note": {"read": "note"}},
        plan=[{"write": "note", "json": {"it": "{{ v }}"}}, {"respond": "{{ v }}"}],
        checks=[{"name": HOSTILE_TEXTS[1], "response": {"equals": "good"}}],
        metrics=[{"name": HOSTILE_TEXTS[3], "better": "lower", "response": {"contains": "<"}}],
    )
    ran = cli.run(task, "--keep=never")
    shutil.rmtree(ran.dir / ran.result["trials"][0]["dir"])
    with browse(browser, page_of(cli, ran.dir)) as page:
        assert "lacks the folders of 1 trial" in page.text_content("#warnings")
        assert "folder of this trial is missing" in page.text_content("#detail")
        for value in map(printable, HOSTILE_TEXTS):
            page.select_option("#tag", value)
            expect(page.locator("#grid tbody th")).to_have_text(value)
            assert page.locator(".said pre").last.text_content() == value
            assert page.locator(".removed, .added").all_text_contents() == [
                "$.itbefore",
                f"$.it{value}",
            ]
        assert HOSTILE_TEXTS[3] in page.locator("#headline b").all_text_contents()
        page.click("#tally .flag")
        page.fill("#search", "<img src")
        expect(page.locator(".said mark")).to_have_text("<img src")
        assert (page.locator(".phase").count(), page.locator("img").count()) == (7, 0)


def test_models_judges_and_relayed_programs(browser, cli):
    script = 'for n in 1 2; do\n  echo "$n"\ndone'
    system = "You are a careful program.\n" * 400
    ask = {
        "path": "/v1/chat/completions",
        "body": {
            "messages": [
                {"role": "system", "content": system},
                {"role": "user", "content": "Do it."},
            ]
        },
    }
    client = "{% raw %}" + (SERVERS / "relay_client.py").read_text() + "{% endraw %}"
    with Providers(cli) as providers:
        acts = Say(calls=[("terminal__run", {"command": script})], reasoning="Count first.")
        program = {
            "run": ["python3", "-c", client, "{% raw %}" + json.dumps([ask]) + "{% endraw %}"],
            "model": providers.model("relayed", "Relayed words."),
        }
        judge = providers.model("judge", json.dumps({"reason": "It is polite.", "passed": True}))
        criteria = {
            "brief": {"reason": "One word.", "passed": True},
            "kind": {"reason": "No thanks.", "passed": False},
        }
        rubric = {
            "rubric": dict.fromkeys(criteria, "Is it?"),
            "model": providers.model("rubric", json.dumps(criteria)),
        }
        task = spec(
            metrics=[{"name": "style", "judge": rubric}],
            agent={"tools": ["terminal"]},
            agents={
                "bare": {"model": providers.model("bare", acts, "Done.")},
                "program": {"command": program},
            },
            checks=[{"name": "polite", "judge": {"rubric": "Polite?", "model": judge}}],
        )
        ran = cli.run(task, env={"OPENAI_API_KEY": KEY}).passed()
    with browse(browser, page_of(cli, ran.dir)) as page:
        assert "$0.000700" in page.text_content(".standings tbody tr")  # the judge's is not in it
        cheap, dear = sorted(
            float(each.get_attribute("cx")) for each in page.locator("circle").all()
        )
        assert cheap < dear
        assert page.text_content(".argument pre") == script
        assert page.text_content(".thought pre") == "Count first."
        assert page.text_content(".checks .pass pre") == "It is polite."
        expect(page.locator(".measure")).to_have_text("style: 50%")
        expect(page.locator(".criterion")).to_have_text(["✓ briefOne word.", "✗ kindNo thanks."])
        page.keyboard.press("j")
        expect(page.locator("#detail")).to_contain_text("Relayed words.")
        expect(page.locator(".system b")).to_have_text("system prompt")
        expect(page.locator(".system pre")).to_be_hidden()
        page.get_by_text("Show all 400 lines").click()
        expect(page.locator(".system pre")).to_be_in_viewport()
        assert page.text_content(".system pre") == system
    with firefox() as driver:
        driver.get((cli.work / "report.html").as_uri())
        assert len(driver.find_elements("css selector", "circle")) == 2
        assert driver.find_element("css selector", ".argument pre").text == script
        assert "It is polite." in driver.find_element("id", "detail").text


def test_a_running_trial_is_called_running_and_shows_its_steps(browser, cli):
    plan = [{"run": "echo first step"}, {"run": "sleep 600"}]
    running = cli.start(spec(plan=plan), "--trials=2", "--jobs=1", "--keep=never")
    running.reach("trial.start")
    eventually(lambda: "sleep 600" in page_of(cli, running.dir).read_text())
    running.process.terminate()
    running.finish()
    with browse(browser, cli.work / "report.html") as page:
        expect(page.locator("#title .badge")).to_have_text("running")
        expect(page.locator("#tally .badge")).to_have_text(["1 running", "1 waiting"])
        page.click("#tally a")
        expect(page.locator(".chip.running")).to_be_in_viewport()
        heading(page).to_have_text("default · plan #1running")
        expect(page.locator(".result").first).to_contain_text("first step")
        assert "interrupted" not in page.inner_text("main")


def test_a_difference_deep_in_a_long_result_shows_while_it_is_folded(browser, cli):
    plan = [{"run": "seq 50; cat /proc/sys/kernel/random/uuid; seq 50"}]
    ran = cli.run(spec(plan=plan), "--trials=2").passed()
    with browse(browser, page_of(cli, ran.dir)) as page:
        page.select_option("#beside", "test.default.plan.2")
        expect(page.locator(".difference")).to_have_text("First difference")
        for side in (0, 1):
            expect(page.locator(".folded .changed").nth(side)).to_be_in_viewport()


def test_firefox_keeps_the_filters_and_the_trial(two_agent_run):
    with firefox() as driver:

        def find(selector):
            return driver.find_element("css selector", selector)

        def shows(id, words):
            eventually(lambda: words in find(f"#{id}").text)

        driver.get(two_agent_run.with_suffix(".html").as_uri())
        shows("best", "87.5%")
        find("#why .cards td:last-child a").click()
        shows("count", "14 of 36 trials")
        find("#search").send_keys("walrus hard-3")
        shows("count", "2 of 36 trials")
        find("#next").click()
        shows("detail", "test.hard-3.poor.2")
        driver.refresh()
        shows("detail", "test.hard-3.poor.2")
        shows("count", "2 of 36 trials")
        assert find("#search").get_property("value") == "walrus hard-3"
        driver.back()
        shows("detail", "test.hard-3.poor.1")


def test_ten_thousand_trials(browser, cli, two_agent_run):
    big = shutil.copytree(two_agent_run, cli.folder / "big")
    result = json.loads((big / "result.json").read_text())
    trial = next(each for each in result["trials"] if each["status"] == "fail")
    trial["checks"][0]["detail"] = "long " * 1000
    result["trials"] = [trial | {"id": f"t{n}", "case": f"case-{n}"} for n in range(10_000)]
    (big / "result.json").write_text(json.dumps(result))
    assert len(cli("report", big, "--format", "markdown").passed().stdout) < 65_000
    with browse(browser, page_of(cli, big)) as page:
        assert page.locator(".chip").count() == 600
        page.click("#more")
        assert page.locator(".chip").count() == 1200
        page.fill("#search", "case-9999")
        heading(page).to_contain_text("case-9999")
        page.goto(page.url.partition("#")[0] + "#trial=t9000")
        expect(page.locator(".chip[aria-current]")).to_be_in_viewport()
        heading(page).to_contain_text("case-9000")
