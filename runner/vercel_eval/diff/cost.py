"""Which edits outside the checks may make a run cost more."""

from vercel_eval.diff.values import Difference
from vercel_eval.spec.keys.edits import Assessment, Effect
from vercel_eval.spec.model import Model, NamedAgent, SandboxSpec
from vercel_eval.text import is_number

MORE_TRIALS = Assessment(Effect.COSTLIER, "more trials run")

_LIMITS = ("max_steps", "max_tokens", "max_cost", "max_output_tokens", "max_turns")
_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh")
_AMOUNTS = (*_LIMITS, "trials", "cpu", "memory", "disk", "timeout")
# Below these keys the author chooses the names, so a `timeout` there is not one of ours.
_FREE_FORM = {"env", "args", "with", "tags", "default", "settings"}


def assess_cost(difference: Difference) -> Assessment | None:
    """Why `difference` may cost more. None if there is no known reason."""
    where, old, new = difference
    match where:
        case ["sandboxes", _] if isinstance(new, SandboxSpec):
            return _costlier("one more sandbox per trial")
        case ["agent", "model" | "user"] if not old and (isinstance(new, Model) or new.model):
            return _costlier("a model is now called")
        case ["agents", _] if isinstance(new, NamedAgent):
            return MORE_TRIALS
        case [*_, "command", "model"] if not old:
            return _costlier("a model is now called")
        case [*_, "model", "reasoning"] if _thinks_harder(old, new):
            return _costlier("the model may think for longer")
        case ["sandboxes" | "images", _, "size" | "builder", _] if old is None:
            return _costlier("it may be more than the backend's default")
        case ["timeouts", _] if new > old:
            return _costlier("the phase may take longer")
        case [*_, "trials"] if _raises_an_amount(difference):
            return MORE_TRIALS
        case _ if _raises_an_amount(difference):
            return _costlier("a trial may use more")
    return None


def _costlier(why: str) -> Assessment:
    return Assessment(Effect.COSTLIER, why)


def _thinks_harder(old: object, new: object) -> bool:
    """The provider's default may be any level."""
    if old in _EFFORTS and new in _EFFORTS:
        return _EFFORTS.index(new) > _EFFORTS.index(old)
    return new != "none"


def _raises_an_amount(difference: Difference) -> bool:
    where, old, new = difference
    name = where[-1]
    if name not in _AMOUNTS or _FREE_FORM.intersection(where) or not is_number(old):
        return False
    if is_number(new):
        return bool(new > old)
    return name in _LIMITS  # a limit that is taken away
