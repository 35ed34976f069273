"""The findings as tables of text: why trials did not pass, and which cases stand out."""

from vercel_eval.analysis.findings import CaseOutcome, Cause, Findings
from vercel_eval.analysis.leaderboard import Leaderboard
from vercel_eval.report.tables import Number, Table, UntrustedText

_CAUSE_PREFIXES = {"check": "check:", "error": "error in", "stopped": "stopped early:"}


def causes_table(found: Findings) -> Table:
    rows = [
        [Number(len(each.trials)), UntrustedText(each.agent), _format_cause(each)]
        for each in found.causes
    ]
    return Table("Why trials did not pass", ["Trials", "Agent", "Cause"], rows)


def _format_cause(found: Cause) -> UntrustedText:
    return UntrustedText(f"{_CAUSE_PREFIXES[found.kind]} {found.what}")


def flaky_table(found: Findings, board: Leaderboard) -> Table:
    rows = [
        [_case_name(each, board), UntrustedText(each.agent), f"{each.passed}/{len(each.trials)}"]
        for each in found.flaky
    ]
    return Table("Flaky cases", ["Case", "Agent", "Passed"], rows)


def unsolved_table(found: Findings, board: Leaderboard) -> Table:
    rows = [[_case_name(each, board), Number(len(each.trials))] for each in found.unsolved]
    return Table("Cases that no agent passes", ["Case", "Trials"], rows)


def _case_name(case: CaseOutcome, board: Leaderboard) -> UntrustedText:
    return UntrustedText(f"{case.spec} / {case.case}" if len(board.by_spec) > 1 else case.case)
