"""Loads a spec: YAML, then the schema, then references, templates and files. Every problem is reported at once."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from vercel_eval.errors import Problem, SpecError
from vercel_eval.spec.cases import read_cases
from vercel_eval.spec.document import Document, read_text
from vercel_eval.spec.field import Field, Findings
from vercel_eval.spec.model import Case, Spec, State
from vercel_eval.spec.names import Names
from vercel_eval.spec.read_agent import read_agent, read_plan, read_prose
from vercel_eval.spec.read_checks import read_checks
from vercel_eval.spec.read_steps import Setting, read_lone_step, read_steps
from vercel_eval.spec.read_world import mcp_services, read_image, read_sandbox
from vercel_eval.spec.schema import Shape
from vercel_eval.text import closest


def load(path: Path, overrides: Mapping[str, Any] | None = None, *, rehearse: bool = True) -> Spec:
    """Raises SpecError. Overrides of unknown vars are ignored. With `rehearse` off, no template is rendered."""
    document = Document(str(path), read_text(path))
    shape = Shape(document)
    findings = Findings(path, problems=[*document.problems, *shape.problems])
    spec = _spec(Field(document.data, (), document, shape.damaged, findings), overrides or {}, rehearse)
    findings.problems += _conflicts(spec)
    for name in {name for case in spec.cases for name in case.vars} - {*spec.vars, *findings.used, "id"}:
        hint = f"did you mean `{meant}`?" if (meant := closest(name, spec.vars)) else ""
        findings.warnings.append(Problem(spec.cases[0].at, f"nothing uses the cases' `{name}`", hint))
    if findings.problems:
        raise SpecError(*findings.problems)
    return replace(spec, sources=tuple(findings.sources), warnings=tuple(sorted(set(findings.warnings))))


def _spec(root: Field, overrides: Mapping[str, Any], rehearse: bool) -> Spec:
    defaults = root["vars"].get({})
    if "secrets" in defaults:
        root["vars"]["secrets"].error("`secrets` is reserved", "give the var another name")
    cases = read_cases(root, overrides)
    names = Names({case.id: case.vars for case, _ in cases}, root["secrets"].texts(), rehearse=rehearse)

    images = {name: read_image(name, each, names) for name, each in root["images"].items()}
    declared = root["sandboxes"].items() or [("main", root["sandboxes"]["main"])]
    setting = Setting(names, [name for name, _ in declared], mcp_services(root["sandboxes"]))
    sandboxes = {name: read_sandbox(name, each, setting, list(images)) for name, each in declared}
    for name in images.keys() - {sandbox.image for sandbox in sandboxes.values()}:
        root["images"][name].warn(f"no sandbox uses image `{name}`", f"add `image: {name}` to one under `sandboxes`")

    seed, names = read_steps(root["seed"], setting)
    setting = replace(setting, names=names)
    state = {name: _state(name, each, setting) for name, each in root["state"].items()}
    agent = read_agent(
        root["agent"], setting, sandboxes, cases_have_plans=all(plan.value is not None for _, plan in cases)
    )

    def with_plan(case: Case, plan: Field) -> Case:
        if plan.value is None:
            return case
        return replace(
            case, plan=read_plan(plan, replace(setting, names=replace(names, cases={case.id: case.vars})), agent)
        )

    return Spec(
        at=root.at,
        path=root.findings.path,
        name=root["name"].get(""),
        description=root["description"].get(""),
        vars=defaults,
        cases=tuple(with_plan(*each) for each in cases),
        trials=int(root["trials"].get(1)),
        secrets=tuple(sorted(set(names.secrets))),
        images=images,
        sandboxes=sandboxes,
        seed=seed,
        state=state,
        prompt=read_prose(root["prompt"], setting),
        agent=agent,
        pass_at=float(root["scoring"]["pass_at"].get(1)),
        checks=read_checks(root["scoring"]["checks"], setting, state, weighted=True),
        verify=read_checks(root["verify"], setting, state, weighted=False),
        artifacts=tuple(
            (setting.sandbox(each) if "sandbox" in each else agent.sandbox, each["path"].get(each.value))
            for each in root["artifacts"]
        ),
        timeouts={phase: each.seconds() or 0.0 for phase, each in root["timeouts"].items()},
        sources=(),
    )


def _state(name: str, place: Field, setting: Setting) -> State:
    step = read_lone_step(place, setting, ("read", "run", "call"))
    return State(at=place.at, name=name, step=step, format=place["format"].get("json"), default=place["default"].value)


def _conflicts(spec: Spec) -> Iterable[Problem]:
    """Problems between parts that are each right alone."""
    seen: dict[str, int] = {}
    for check in (*spec.checks, *spec.verify):
        if check.name and check.name in seen:
            yield Problem(check.at, f"the check on line {seen[check.name]} has this name too", "names must differ")
        seen[check.name] = check.at.line
    for sandbox, service in spec.services:
        if service.protocol and sandbox.name == spec.agent.sandbox:
            hint = "give the agent a sandbox of its own"
            yield Problem(service.at, "in the agent's sandbox, this server's data routes are open to the agent", hint)
    for name, sandbox in spec.sandboxes.items():
        obstacles = {
            "the agent's own sandbox is never reused": name == spec.agent.sandbox,
            "no `state` reads this sandbox, so nothing could show that a reset worked": not spec.states_of(name),
            "a sandbox that persists cannot be reused": sandbox.persist,
            "a service that starts after seed cannot be reused": any(
                "seed" in each.after for each in sandbox.services.values()
            ),
        }
        if sandbox.reset and (obstacle := next(filter(obstacles.get, obstacles), None)):
            yield Problem(sandbox.reset[0].at, obstacle, "remove `reset`")
    keys: dict[str, str] = {}
    for sandbox in spec.sandboxes.values():
        if sandbox.persist and keys.setdefault(sandbox.persist, sandbox.name) != sandbox.name:
            yield Problem(sandbox.at, f"sandbox `{keys[sandbox.persist]}` persists under the same key")
    late = {
        service.name for sandbox, service in spec.services if service.mcp and "seed" in sandbox.waits_for(service.name)
    }
    for step in spec.seed:
        if step.server in late:
            yield Problem(step.at, f"`{step.server}` starts after seed, so a seed step cannot call it")
