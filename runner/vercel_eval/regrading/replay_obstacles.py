"""Says why a trial cannot be replayed, where its records show that without a sandbox.

A replay brings back files and calls. Anything else that an agent has left is an obstacle only to a
new or changed check or state that could see it.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field

from vercel_eval.json_types import Json
from vercel_eval.records.redaction import MASK
from vercel_eval.records.types.replay import Start
from vercel_eval.records.types.work import Work
from vercel_eval.regrading.recorded_trial import RecordedTrial
from vercel_eval.spec.model import Check, Spec, State
from vercel_eval.text import brief
from vercel_eval.trial.work_plan import callable_services, repeated_calls

_RUN_AGAIN = "Run the agent again"


@dataclass
class _Visible:
    """What some checks and states can see."""

    files: set[str] = field(default_factory=set)  # the sandboxes whose files they can read
    processes: set[str] = field(default_factory=set)  # the sandboxes whose processes they reach
    servers: set[str] = field(default_factory=set)  # the MCP services that they call


def replay_obstacle(
    recorded: RecordedTrial, spec: Spec, checks: Sequence[Check], states: Sequence[State]
) -> str | None:
    """Why the trial cannot be replayed, or None if its records show no obstacle.

    `checks` and `states` are the new and the changed ones of `spec`.
    """
    start, work = recorded.start, recorded.work
    if start is None:
        return f"the run kept no work to replay, as an earlier version made it. {_RUN_AGAIN}"
    reasons = [
        *_outside_obstacles(recorded, start, spec),
        *_secret_obstacles(recorded, spec, checks),
    ]
    if work is None and not recorded.transcript.is_scripted:
        reasons.append(f"the trial's work is missing from the run. {_RUN_AGAIN}")
    if work and not recorded.transcript.is_scripted:
        reasons += _work_obstacles(recorded, start, work, spec, _visible_to(spec, checks, states))
    return next(iter(reasons), None)


def _outside_obstacles(recorded: RecordedTrial, start: Start, spec: Spec) -> Iterator[str]:
    if start.has_persisted_files:
        yield f"the trial began with files from `persist`, which are not kept. {_RUN_AGAIN}"
    called = _called(recorded, spec) | {step.server for step in (*spec.seed, *spec.trigger_steps)}
    called |= spec.servers_of_checks
    for name in spec.lasting_servers():
        if name in called:
            yield (
                f"a replay would repeat calls to the remote server `{name}`. "
                "Give it a `teardown`, or declare it `disposable`"
            )


def _called(recorded: RecordedTrial, spec: Spec) -> set[str]:
    calls = repeated_calls(recorded.transcript.calls_by("any"), spec)
    return {call.tool.partition(".")[0] for call in calls}


def _secret_obstacles(
    recorded: RecordedTrial, spec: Spec, checks: Sequence[Check]
) -> Iterator[str]:
    transcript = recorded.transcript
    if not transcript.is_scripted:
        for call in repeated_calls(transcript.calls_by("any"), spec):
            if _has_mask(call.args):
                yield f"a secret was redacted from a call of {brief(call.tool)}. {_RUN_AGAIN}"
    # A grader gets the transcript redacted in a run too, and any other check gets it whole.
    for check in checks:
        needs = check.test.needs
        if needs.all_vars and _has_mask([asdict(entry) for entry in transcript.entries]):
            yield f"a secret was redacted from what {check.label} may read. {_RUN_AGAIN}"


def _has_mask(value: Json) -> bool:
    return bool(MASK.search(json.dumps(value, default=str)))


def _work_obstacles(
    recorded: RecordedTrial, start: Start, work: Work, spec: Spec, visible: _Visible
) -> Iterator[str]:
    own = spec.agent.sandbox
    if own in visible.files:
        yield from _file_obstacles(work)
    if own in visible.processes and (work.left_running or start.is_service):
        yield (
            "the agent left a process running, and a replay brings back only files and calls. "
            f"{_RUN_AGAIN}"
        )
    if not start.has_shell:
        return
    for service in spec.sandboxes[own].services.values():
        has_port = service.mcp != "stdio" and service.name != spec.agent.a2a
        is_reachable = has_port and own in visible.processes
        # The order of the agent's calls and its changes to files is not recorded.
        is_shared = service.name in visible.servers & _called(recorded, spec) and work.changes
        if is_reachable or is_shared:
            yield (
                f"the agent could change service `{service.name}` in ways that are not recorded, "
                f"as they share a sandbox. {_RUN_AGAIN}"
            )
    for name in sorted((spec.with_reached([own]) - {own}) & visible.files):
        yield f"what the agent did to sandbox `{name}` over `reach` is not recorded. {_RUN_AGAIN}"
    online = {name for name, sandbox in spec.sandboxes.items() if sandbox.network != "none"}
    # With a `teardown`, the spec declares that trials change something on other hosts.
    sees_hosts = online & visible.processes and spec.has_lasting_teardown
    if own in online and (sees_hosts or visible.servers & spec.servers.keys()):
        yield f"what the agent changed over the network is not recorded. {_RUN_AGAIN}"


def _file_obstacles(work: Work) -> Iterator[str]:
    if gap := work.incomplete or work.left_out_incomplete:
        yield f"the work is incomplete: {gap}. {_RUN_AGAIN}"
    for change in (*work.changes, *work.left_out):
        if MASK.search(change.path):
            yield f"a secret was redacted from the path {brief(change.path, 200)}. {_RUN_AGAIN}"
    for change in work.changes:
        # A local `git clone` links Git's objects, which never change, so a copy does as well.
        if change.after and change.after.is_hard_link and ".git/objects/" not in change.path:
            yield f"{brief(change.path, 200)} is a hard link, which no step can make. {_RUN_AGAIN}"


def _visible_to(spec: Spec, checks: Sequence[Check], states: Sequence[State]) -> _Visible:
    visible = _Visible()
    read = [spec.state[it.test.needs.state] for it in checks if it.test.needs.state]
    hosts = {service.name: sandbox.name for sandbox, service in spec.services}
    for step in (state.step for state in (*states, *read)):
        if step.kind == "read":
            visible.files.add(step.sandbox)
        elif step.server:
            visible.servers.add(step.server)
            visible.processes.update([hosts[step.server]] if step.server in hosts else [])
        else:
            visible.processes.add(step.sandbox)
    for needs in (check.test.needs for check in checks):
        if needs.grader:
            visible.processes.add(needs.grader.sandbox)
            visible.files.update(needs.grader.take)
        elif needs.server:
            visible.servers.add(needs.server)
            visible.processes.update([hosts[needs.server]] if needs.server in hosts else [])
        elif needs.live_sandboxes:
            visible.processes.update(spec.sandboxes)
            visible.servers.update(callable_services(spec))
    visible.processes = spec.with_reached(visible.processes)
    visible.files |= visible.processes
    return visible


def replay_warnings(recorded: RecordedTrial, spec: Spec) -> Iterator[str]:
    """Warnings of what the agent may have changed outside its sandboxes, which no run sees."""
    if not (recorded.start and recorded.start.has_shell and recorded.work):
        return
    if not recorded.work.is_isolated:
        yield "the agent ran without isolation, and what it changed on the host is not replayed"
    elif spec.sandboxes[spec.agent.sandbox].network != "none":
        yield "the agent had a network, and what it changed on other hosts is not replayed"
