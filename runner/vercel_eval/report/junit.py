"""JUnit XML: a suite for each spec, and a test case for each trial."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from vercel_eval.records.results import Record
from vercel_eval.report.wording import reason
from vercel_eval.text import clip, printable

_TAGS = {"fail": "failure", "error": "error", "interrupted": "skipped"}


def _case(suite: Element, name: str, seconds: float, status: str, why: str, kind: str = "run") -> None:
    case = SubElement(suite, "testcase", name=printable(name), classname=suite.attrib["name"], time=f"{seconds:.3f}")
    if status != "pass":
        message = printable(clip(why.partition("\n")[0], 300))
        SubElement(case, _TAGS[status], message=message, type=kind).text = printable(clip(why, 10_000))


def render(report: Record) -> str:
    root = Element("testsuites", name="vercel-eval")
    suites: dict[str, Element] = {}

    def suite(name: str) -> Element:
        if name not in suites:
            suites[name] = SubElement(root, "testsuite", name=printable(name))
        return suites[name]

    for trial in report["trials"]:
        name = f"{trial['case']} [{trial['agent']}] #{trial['repeat']}"
        kind = trial["failed_phase"] or trial["status"]
        _case(suite(trial["spec"]), name, trial["seconds"], trial["status"], reason(trial), kind)
    for run in report["runs"]:
        own = f"run {run['run']}"
        for number in range(1, run["never_started"] + 1):
            _case(suite(own), f"never started #{number}", 0, "interrupted", "never started, or left no result")
        # Skipped cases alone would leave a broken run looking green.
        if run["problem"] or run["status"] in ("interrupted", "running"):
            _case(suite(own), "the run", 0, "error", run["problem"] or f"the run is unfinished ({run['status']})")
    if report["warnings"]:
        first = next(iter(suites.values()), root)
        SubElement(first, "system-err").text = printable("\n".join(report["warnings"]))
    for element in (root, *suites.values()):
        for key, tag in {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}.items():
            element.set(key, str(len(list(element.iter(tag)))))
        element.set("time", f"{sum(float(case.attrib['time']) for case in element.iter('testcase')):.3f}")
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'
