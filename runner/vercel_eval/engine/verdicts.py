"""From the results of checks to the reasons that a trial fails."""

from collections.abc import Iterator, Sequence

from vercel_eval.records.results import CheckResult, Failure
from vercel_eval.text import points, slug


def check_log(trial_dir: str, check: str) -> str:
    return f"{trial_dir}/logs/check.{slug(check)}.log"


def shortfalls(results: Sequence[CheckResult], score: float, pass_at: float, trial_dir: str) -> Iterator[Failure]:
    for each in results:
        message, logs = f"check `{each.name}` failed: {each.detail}", [check_log(trial_dir, each.name)]
        if each.kind == "intact":
            yield Failure(each.phase, f"after the agent ran, {each.detail}", each.at)
        elif each.phase == "verify" and not each.passed:
            yield Failure(each.phase, message, each.at, logs)
        elif score < pass_at and each.score < 1 and each.weight:
            yield Failure(each.phase, f"score {points(score)} is below {pass_at:g}; {message}", each.at, logs)
