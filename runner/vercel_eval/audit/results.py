"""The specs and cases that are being checked, with the results of their variants."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from vercel_eval.audit.observing.observation import Observation, ObservationLevel
from vercel_eval.audit.variants import Variant, VariantKind
from vercel_eval.errors import Location
from vercel_eval.records.types.trials import CheckResult, MetricResult, Status
from vercel_eval.spec.model import Case, Plan, Spec
from vercel_eval.text import plural

_MAX_NAMED_CASES = 5  # in one line about what was not tried


class NotTried(NamedTuple):
    what: str  # a kind of cheat, or the label of one variant
    why: str  # completes "not tried, since"
    case: str | None = None  # the id of the case, unless this is about all of them


@dataclass(frozen=True, kw_only=True)
class VariantResult:
    """One variant of one case, and how it was graded."""

    variant: Variant
    status: Status
    score: float | None
    checks: Mapping[str, CheckResult]  # by name
    metrics: Mapping[str, MetricResult] = field(default_factory=dict)  # those that were applied
    observed: Observation
    failure_reason: str  # empty for a pass
    at: Location | None  # where in the spec the failure is
    run: str = ""  # the id of the run that played the variant
    trial: str = ""  # the id of its trial in that run
    # With --no-models: only a skipped judge could decide. `status` is what the variant should get.
    is_undecided: bool = False
    skipped_checks: frozenset[str] = frozenset()  # the checks and metrics that were skipped

    @property
    def verdict(self) -> str:
        return "undecided" if self.is_undecided else self.status

    @property
    def passed(self) -> bool:
        """Whether the variant took all its steps, and passed."""
        return self.status == "pass" and not self.observed.stopped

    @property
    def failed(self) -> bool:
        """Whether a check that was applied noticed the variant."""
        return self.status == "fail" and not self.is_undecided

    @property
    def passed_by_check(self) -> dict[str, bool]:
        return {name: result.passed for name, result in self.checks.items()}


@dataclass
class AuditedCase:
    """A case, with the variants that wait for the next round and those that have been played."""

    case: Case
    plan: Plan | None
    thorough: bool = False  # the case also gets replays, cheats and damaged plans
    pending: list[Variant] = field(default_factory=list)
    results: list[VariantResult] = field(default_factory=list)
    at_base: list[VariantResult] = field(default_factory=list)  # results against the `--base` spec
    solutions: list[VariantResult] = field(default_factory=list)  # results of the spec's solutions
    probes: list[VariantResult] = field(default_factory=list)  # they are not shown or counted

    def take_pending(self) -> Iterator[tuple[Variant, Observation, list[VariantResult]]]:
        """Empty the queue. Yields each variant, its observation and the list for its result."""
        pending, self.pending = self.pending, []
        for variant in pending:
            level = ObservationLevel.FILES if self.thorough else ObservationLevel.STATES
            if variant.is_fully_observed:
                level = ObservationLevel.ALL
            results = self.probes if variant.kind is VariantKind.PROBE else self.results
            yield variant, Observation(level=level), results

    @property
    def steps(self) -> Plan:
        return self.plan or ()

    @property
    def plan_passes(self) -> bool:
        """False for a case without a plan."""
        return self.plan is not None and self.reference.status == "pass"

    @property
    def reference(self) -> VariantResult:
        """The result of the plan in the first round."""
        return self.of_kind(VariantKind.PLAN)[0]

    @property
    def nop(self) -> VariantResult:
        return self.of_kind(VariantKind.NOP)[0]

    @property
    def in_shown_order(self) -> list[VariantResult]:
        """The results, with the variants that must pass first."""
        return sorted(self.results, key=lambda each: not each.variant.kind.must_pass)

    def of_kind(self, kind: VariantKind) -> list[VariantResult]:
        return [each for each in self.results if each.variant.kind is kind]

    def results_for_finding(self, code: str) -> list[VariantResult]:
        """The results of the cheats that test for the finding `code`."""
        return [it for it in self.results if it.variant.cheat and it.variant.cheat.code == code]

    def observed_replays(self) -> list[Observation]:
        """The observations of the plan's replays. Unlike the first round's, they include files."""
        return [each.observed for each in self.of_kind(VariantKind.AGAIN) if each.status != "error"]

    def random_parts(self) -> list[str]:
        """The names of the states, files and prompt that differ from one seeding to the next."""
        parts = _keys_that_differ([observed.initial_hashes for observed in self.observed_replays()])
        # An archive differs by the times in it, though its files are the same.
        packed = self.full_observation.before.packed if self.full_observation else []
        return sorted(set(parts) - {f"the file {each.path}" for each in packed})

    def outcome_differs(self, result: VariantResult) -> bool:
        return bool(self.differences(result.observed))

    def differences(self, observed: Observation) -> set[str]:
        """The keys of `outcome_hashes` in which `observed` differs from the plan.

        Anything that differs between two replays of the plan, such as a clock, is ignored.
        """
        outcomes = [each.outcome_hashes for each in self.observed_replays()]
        if not outcomes:
            return set()
        return set(_keys_that_differ([outcomes[0], observed.outcome_hashes])) - self.varying()

    def varying(self) -> set[str]:
        """The keys of `outcome_hashes` in which two replays of the plan differ."""
        return set(_keys_that_differ([each.outcome_hashes for each in self.observed_replays()]))

    def result_of(self, plan: Plan) -> VariantResult | None:
        """The result of the variant or probe that played these steps."""
        return next((it for it in (*self.results, *self.probes) if it.variant.plan == plan), None)

    @property
    def full_observation(self) -> Observation | None:
        """The trial that cheats are built from: a replay of the plan, or else of `nop`."""
        observed = (it for it in (*self.results, *self.probes) if it.variant.is_fully_observed)
        return next((each.observed for each in observed if each.status != "error"), None)


@dataclass(frozen=True)
class AuditedSpec:
    """A spec that is being checked."""

    spec: Spec
    cases: list[AuditedCase]
    samples: bool  # only a sample of the cases is thorough; false with `--all`
    base: Spec | None = None  # the spec at the revision of `--base`
    notes: list[str] = field(default_factory=list)  # tell the author what was left out
    not_tried: list[NotTried] = field(default_factory=list)

    @property
    def untried(self) -> Iterator[tuple[str, str]]:
        """What was not tried, and why. Names the cases, unless every thorough case is affected."""
        cases: dict[tuple[str, str], dict[str | None, None]] = defaultdict(dict)
        for what, why, case in self.not_tried:
            cases[what, why][case] = None
        sampled = {each.case.id for each in self.cases if each.thorough}
        for (what, why), ids in cases.items():
            if None in ids or sampled <= ids.keys():
                yield what, why
            else:
                names = ", ".join(map(str, list(ids)[:_MAX_NAMED_CASES]))
                more = ", …" if len(ids) > _MAX_NAMED_CASES else ""
                yield f"{what} in {plural(len(ids), 'case')} ({names}{more})", why

    @property
    def distinct_tasks(self) -> list[Spec]:
        """The distinct tasks of the cases that are played."""
        return replace(self.spec, cases=tuple(each.case for each in self.cases)).split_by_task()

    @property
    def thorough_cases(self) -> list[AuditedCase]:
        """The thorough cases whose plans pass. Only these cases get cheats and damaged plans."""
        return [
            case
            for case in self.cases
            if case.thorough and case.plan_passes and case.observed_replays()
        ]


def _keys_that_differ(mappings: Sequence[Mapping[str, object]]) -> list[str]:
    keys = {key for mapping in mappings for key in mapping}
    return sorted(key for key in keys if len({mapping.get(key) for mapping in mappings}) > 1)
