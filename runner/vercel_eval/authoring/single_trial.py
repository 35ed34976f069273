"""Runs one trial in which the author takes the place of the agent."""

import shutil
from dataclasses import replace

import anyio

from vercel_eval.errors import Refusal
from vercel_eval.execution.execute import execute
from vercel_eval.execution.options import Options
from vercel_eval.execution.planning import check_selection, selection
from vercel_eval.records.types.events import Observer
from vercel_eval.records.types.results import RunResult
from vercel_eval.spec.model import Spec

_SESSION_SECONDS = 86_400.0  # a day, so that the agent's timeout does not end the author's shell


def single_case_spec(specs: list[Spec], options: Options) -> Spec:
    """The spec for its first selected case, with a long timeout and nothing saved afterwards."""
    if len(specs) > 1:
        raise Refusal("name one spec, and not a folder of several")
    check_selection(specs, options.flags)
    spec = specs[0].for_case(selection(specs, options.flags).cases_of(specs[0])[0])
    return replace(
        spec,
        sandboxes={name: replace(each, persist=None) for name, each in spec.sandboxes.items()},
        agent=replace(spec.agent, timeout=_SESSION_SECONDS),
        artifacts=(),
    )


async def run_with_hooks(
    spec: Spec, options: Options, observer: Observer, interrupt: anyio.CancelScope
) -> RunResult:
    """Run one trial with `options.hooks`. The records are kept only after an error."""
    options = options.with_flags(agents=("nop",), cases=(), keep="never", trials=1)
    result = await execute([spec], options, observer, interrupt)
    if result.status != "error":
        shutil.rmtree(result.dir, ignore_errors=True)
    return result
