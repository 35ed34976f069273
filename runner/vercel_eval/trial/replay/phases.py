"""Turns a trial into the replay of an earlier one."""

from dataclasses import replace

from vercel_eval.errors import Refusal
from vercel_eval.records.store.work import WorkStore
from vercel_eval.records.types.replay import Replay
from vercel_eval.records.types.trials import Failure
from vercel_eval.spec.player import Player
from vercel_eval.spec.trial_spec import TrialSpec
from vercel_eval.trial.checking import Phase
from vercel_eval.trial.context import Trial
from vercel_eval.trial.phases.build import build
from vercel_eval.trial.replay.errors import CannotReplay
from vercel_eval.trial.replay.playback import Playback
from vercel_eval.trial.replay.proof import prove, recorded_plan


def replay_phases(trial: Trial, replay: Replay) -> dict[str, Phase]:
    """Adapt `trial`, whose player is `plan`, and return its phases from build to verify."""
    for content in replay.contents:
        WorkStore(trial.run.folder.path).add_content(content)
    trial.spec = _for_replay(trial.spec)
    trial.transcript.usage |= {
        role: it for role, it in replay.result.usage.items() if role != "agent"
    }
    playback = Playback(trial, replay, replay.known)
    trial.run = replace(trial.run, hooks=playback)

    async def build_and_prove(trial: Trial) -> None:
        await build(trial)
        playback.steps = recorded_plan(trial, replay)
        await prove(trial, replay, playback.steps)

    return {"build": build_and_prove, **playback.phases}


def _for_replay(spec: TrialSpec) -> TrialSpec:
    """`spec` with no model for the user, and with nothing persisted or collected."""
    user = spec.agent.user and replace(spec.agent.user, model=None)
    sandboxes = {name: replace(it, persist=None, reset=()) for name, it in spec.sandboxes.items()}
    return replace(spec, agent=replace(spec.agent, user=user), sandboxes=sandboxes, artifacts=())


def end_unproven(trial: Trial, phase: str, error: BaseException) -> bool:
    """If `error` shows that the replay is unsound, drop the trial's verdict and return True."""
    if not isinstance(trial.run.hooks, Playback) or not isinstance(error, CannotReplay | Refusal):
        return False
    trial.result.score = None
    trial.result.lost_in_regrade = True
    trial.result.end_as("error", Failure(phase, str(error)))
    trial.is_retry_forbidden = True
    return True


def restore_player(trial: Trial, replay: Replay) -> None:
    """Give the trial its real agent again, since the control has other rules for `plan`."""
    trial.spec = replace(trial.spec, player=Player(replay.result.agent))
