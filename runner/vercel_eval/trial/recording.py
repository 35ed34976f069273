"""Writes a trial's records, and notes the digest of each so that verify can check it."""

from msgspec import UNSET

from vercel_eval.records.store.states import store_readings
from vercel_eval.records.store.steps import StepWriter
from vercel_eval.records.types.events import TrialStart
from vercel_eval.records.types.tools import KnownTools
from vercel_eval.records.types.trajectory import to_trajectory
from vercel_eval.records.types.trial_files import SandboxAddress, TaskInstance, TrialContext
from vercel_eval.records.types.work import WORK_FILE
from vercel_eval.trial.check_tools import known_tools
from vercel_eval.trial.context import Trial
from vercel_eval.trial.work.summary import changed_files


def start_records(trial: Trial) -> None:
    """Note that the trial has started, and from now on write its steps as they happen."""
    run = trial.run
    run.folder.event(TrialStart.of(trial.result))
    trial.transcript.listener = StepWriter(run.folder, trial.result.dir, run.send_step)


def store_context(trial: Trial) -> None:
    """Write `context.json`, from which verify reconnects.

    The file is not redacted, so that verify can use it. It holds only names that the runner chose.
    """
    sandboxes = {}
    for role, name in trial.sandbox_ids.items():
        ports = trial.deployed[role].ports if role in trial.deployed else {}
        sandboxes[role] = SandboxAddress(name=name, ports=ports)
    context = TrialContext(backend=dict(trial.run.backend.settings), sandboxes=sandboxes)
    _store(trial, "context.json", context, redact=False)


def store_task_and_trajectory(trial: Trial) -> None:
    """Write the task as the agent received it, and what the agent did."""
    spec = trial.spec
    saves = [step.save for step in spec.seed if step.save]
    instance = TaskInstance(
        id=trial.result.id,
        task=spec.name,
        task_digest=spec.spec_digest,
        case=spec.case,
        agent=spec.player.name,
        vars=spec.vars,
        prompt=trial.prompt,
        saved={name: trial.scope[name] for name in saves if name in trial.scope},
        tools=tools if (tools := known_tools(trial)) != KnownTools() else UNSET,
    )
    _store(trial, "task-instance.json", instance)
    for name, data in trial.transcript.images.files.items():
        path = trial.path(name)
        trial.record_digests[path] = trial.run.folder.write_bytes(path, data)
    session = f"{trial.run.id}/{trial.result.id}"
    _store(trial, "trajectory.json", to_trajectory(trial.transcript, session))
    trial.transcript.listener.close()


def store_remaining_records(trial: Trial) -> None:
    """Complete the trial's folder, which has the same files however far the trial got."""
    if trial.path("trajectory.json") not in trial.record_digests:
        store_task_and_trajectory(trial)
    if trial.path("context.json") not in trial.record_digests:
        store_context(trial)
    if trial.work:
        trial.result.changed_files = changed_files(trial.work, trial.spec.agent.sandbox)
        _store(trial, WORK_FILE, trial.work, redact=False)  # it is redacted already
    refused = trial.router.refused
    if refused:
        trial.result.refused_hosts = list(refused)
        trial.run.folder.write_log(trial.path("logs/network.log"), "\n".join(refused.values()))
    by_changes = [name for name, state in trial.spec.state.items() if state.store == "changes"]
    by_changes += [name for name, mock in trial.spec.mocks.items() if mock.is_large]
    store_readings(trial.run.folder, trial.result.dir, trial.readings, by_changes)
    for name in ("logs", "objects"):
        (trial.run.folder.path / trial.path(name)).mkdir(exist_ok=True)


def _store(trial: Trial, name: str, record: object, *, redact: bool = True) -> None:
    path = trial.path(name)
    trial.record_digests[path] = trial.run.folder.write(path, record, redact=redact)
