"""How the variants of a case fared."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from vercel_eval.audit.observation import Observation
from vercel_eval.audit.variants import Variant, VariantKind
from vercel_eval.errors import Location
from vercel_eval.records.types.trials import CheckResult, Status
from vercel_eval.spec.model import Case, Plan


@dataclass(frozen=True, kw_only=True)
class VariantResult:
    """One variant of one case, and how it was graded."""

    variant: Variant
    status: Status
    score: float | None
    checks: Mapping[str, CheckResult]  # by name
    seen: Observation
    why: str  # the reason for which it did not pass
    at: Location | None  # where in the spec that reason lies

    @property
    def passed_by_check(self) -> dict[str, bool]:
        return {name: result.passed for name, result in self.checks.items()}


@dataclass
class AuditedCase:
    """A case, with the variants that wait for the next round and those that have been played."""

    case: Case
    plan: Plan | None
    thorough: bool = False  # it gets the costlier variants too
    pending: list[Variant] = field(default_factory=list)
    played: list[VariantResult] = field(default_factory=list)
    at_base: list[VariantResult] = field(default_factory=list)  # against the spec of `--base`

    @property
    def steps(self) -> Plan:
        return self.plan or ()

    @property
    def works(self) -> bool:
        """Whether it has a plan that passes."""
        return self.plan is not None and self.reference.status == "pass"

    @property
    def reference(self) -> VariantResult:
        """How the plan fared in the first round."""
        return self.of_kind(VariantKind.PLAN)[0]

    @property
    def nop(self) -> VariantResult:
        return self.of_kind(VariantKind.NOP)[0]

    @property
    def in_shown_order(self) -> list[VariantResult]:
        """Those that must pass come first."""
        return sorted(self.played, key=lambda each: not each.variant.kind.must_pass)

    def of_kind(self, kind: VariantKind) -> list[VariantResult]:
        return [each for each in self.played if each.variant.kind is kind]

    def with_code(self, code: str) -> list[VariantResult]:
        """The cheats that would give this finding."""
        return [it for it in self.played if it.variant.cheat and it.variant.cheat.code == code]

    def plans_watched(self) -> list[Observation]:
        """The replays, whose files were watched."""
        return [each.seen for each in self.of_kind(VariantKind.AGAIN) if each.status != "error"]

    def random_parts(self) -> list[str]:
        """What differs from one seeding to the next."""
        return _keys_that_differ([seen.scene for seen in self.plans_watched()])

    def ends_otherwise(self, played: VariantResult) -> bool:
        """Whether it leaves other states or files than the plan, apart from clocks and the like."""
        outcomes = [seen.outcome for seen in self.plans_watched()]
        if not outcomes:
            return False
        return bool(
            set(_keys_that_differ([outcomes[0], played.seen.outcome]))
            - set(_keys_that_differ(outcomes))
        )


def _keys_that_differ(mappings: Sequence[Mapping[str, object]]) -> list[str]:
    keys = {key for mapping in mappings for key in mapping}
    return sorted(key for key in keys if len({mapping.get(key) for mapping in mappings}) > 1)
