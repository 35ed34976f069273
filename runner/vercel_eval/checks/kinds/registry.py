"""The kinds of check, by the key that names each in a spec."""

from vercel_eval.checks.kinds.base import CheckKind
from vercel_eval.checks.kinds.call import CallCheck
from vercel_eval.checks.kinds.calls import CallsCheck
from vercel_eval.checks.kinds.combined import AllCheck, AnyCheck
from vercel_eval.checks.kinds.command import CommandCheck
from vercel_eval.checks.kinds.custom import CustomCheck
from vercel_eval.checks.kinds.effort import EffortCheck
from vercel_eval.checks.kinds.judge import JudgeCheck
from vercel_eval.checks.kinds.response import ResponseCheck
from vercel_eval.checks.kinds.shown import ShownCheck
from vercel_eval.checks.kinds.state import StateCheck

KINDS: dict[str, type[CheckKind]] = {
    ResponseCheck.key: ResponseCheck,
    StateCheck.key: StateCheck,
    CallsCheck.key: CallsCheck,
    ShownCheck.key: ShownCheck,
    EffortCheck.key: EffortCheck,
    CommandCheck.key: CommandCheck,
    CallCheck.key: CallCheck,
    JudgeCheck.key: JudgeCheck,
    CustomCheck.key: CustomCheck,
    AllCheck.key: AllCheck,
    AnyCheck.key: AnyCheck,
}
