"""Grade attempts at five Nuxt evals here and with @vercel/agent-eval's code. See README.md."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

HERE = Path(__file__).resolve().parent
# The scripted provider is the tests' own, and has no annotations.
sys.path.insert(0, str(HERE.parent / "tests" / "support"))

import players  # type: ignore[import-not-found]  # noqa: E402
from providers import Say  # noqa: E402

COMMAND = [sys.executable, "-m", "vercel_eval"]
EXPERIMENT = "claude-sonnet-5"
METRIC = "the original passes"

Json = Any


class Attempt(NamedTuple):
    expected: str
    files: dict[str, str]  # by path in the project's `app` folder


def page(script: str, template: str) -> str:
    return f"<script setup>\n{script}\n</script>\n\n<template><div>{template}</div></template>\n"


ATTEMPTS = {
    "nuxt-000-fix-data-fetching": Attempt(
        "pass",
        {
            "pages/index.vue": page(
                "const { data, status, error } = await useFetch('/api/greeting')",
                """<p v-if="status === 'pending'">Wait</p><p v-else-if="error">Failed</p>"""
                "<p v-else>{{ data.message }}</p>",
            )
        },
    ),
    "nuxt-001-prefer-nuxt-link": Attempt(
        "pass",
        {
            "pages/index.vue": page(
                "", 'Home <NuxtLink to="/about">More</NuxtLink> <a href="https://nuxt.com">Docs</a>'
            ),
            "pages/about.vue": page("", 'About <NuxtLink to="/">Back</NuxtLink>'),
        },
    ),
    "nuxt-003-page-meta": Attempt(
        "pass",
        {
            "app.vue": page("", "<NuxtLayout><NuxtPage /></NuxtLayout>"),
            "pages/index.vue": page("useHead({ title: 'Welcome Home' })", "Home"),
            "pages/about.vue": page(
                "definePageMeta({ layout: 'special' })\nuseHead({ title: 'About Us' })", "About"
            ),
            "pages/blog/[slug].vue": page(
                "const route = useRoute()\nuseHead({ title: () => route.params.slug })", "Post"
            ),
        },
    ),
    # It builds, and the tests miss most of the tags.
    "nuxt-005-fix-seo-meta": Attempt(
        "fail", {"pages/index.vue": page("useSeoMeta({ title: 'Home' })", "Welcome")}
    ),
    # The tests pass, and the build stops at the import.
    "nuxt-007-avoid-redundant-ref": Attempt(
        "fail",
        {
            "pages/index.vue": page(
                "import { stock } from './absent'\nconst products = ref(stock)\n"
                "const count = computed(() => products.value.length)",
                "Total {{ count }}, in stock, average, remove",
            )
        },
    ),
}


def replies_for(attempt: Attempt) -> list[Json]:
    """What Claude Code's model must say to write the files. It must read each one first."""
    calls: list[tuple[str, Json]] = []
    for name, content in attempt.files.items():
        target = {"file_path": f"/workspace/app/{name}"}
        calls += [("Read", target), ("Write", target | {"content": content})]
    return [*(Say(calls=[call]) for call in calls), Say("Done.")]


def original_test_step(tests: Path, package: Path) -> Json:
    files = {
        "verdict.mjs": HERE / "agent_eval_own_verdict.mjs",
        "package/package.json": package / "package.json",
        "package/dist/lib": package / "dist" / "lib",
        "EVAL.ts": tests,
    }
    command = {
        "run": 'node "$CHECK_FILES/verdict.mjs" build',
        "files": {name: str(path.resolve()) for name, path in files.items()},
        "score": "stdout",
        "timeout": "20m",
    }
    return {"name": METRIC, "command": command}


def run(checkout: Path, package: Path, scratch: Path, flags: list[str]) -> Json:
    """Import the evals, play each attempt through Claude Code, and return the trials."""
    importing = ["import", "agent-eval", str(checkout), "--experiment", EXPERIMENT]
    subprocess.run([*COMMAND, *importing, "--output", str(scratch / "imported")], check=True)
    settings = SimpleNamespace(env={})
    with players.providers_for_presets(settings) as providers:
        for name, attempt in ATTEMPTS.items():
            script = players.in_order(*replies_for(attempt))
            model = providers.model(name, script, id=players.CLAUDE)
            spec = {
                "extends": f"imported/{name}.yaml",
                "name": name,
                "trials": 1,
                "agents": {"scripted": {"use": "claude-code", "model": model}},
                "metrics": [original_test_step(checkout / "evals" / name / "EVAL.ts", package)],
            }
            (scratch / f"{name}.yaml").write_text(json.dumps(spec), "utf-8")
        env = os.environ | settings.env | {"PATH": os.environ["PATH"]}
        done = subprocess.run(
            [*COMMAND, "run", *map(str, scratch.glob("*.yaml")), "--json", "--keep=never", *flags],
            stdout=subprocess.PIPE,
            env={name: value for name, value in env.items() if value is not None},
        )
    return json.loads(done.stdout)["trials"] if done.stdout else sys.exit(done.returncode)


def original_verdict(trial: Json) -> str:
    """A value that only stands in for evidence is no verdict."""
    if all(result.get("no_evidence") for result in trial.get("metric_results", [])):
        return "error"
    return "pass" if trial["metrics"][METRIC] else "fail"


def report(trials: list[Json]) -> bool:
    """Print the verdicts, and return whether all are as expected."""
    print("| Eval | Expected | Here | The original |\n|---|---|---|---|")
    agreeing = 0
    for trial in sorted(trials, key=lambda it: it["spec"]):
        verdicts = [ATTEMPTS[trial["spec"]].expected, trial["status"], original_verdict(trial)]
        print(f"| {trial['spec']} | {' | '.join(verdicts)} |")
        agreeing += len(set(verdicts)) == 1
    return agreeing == len(ATTEMPTS)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="Other flags, such as --jobs, go to `vercel-eval run`.",
        allow_abbrev=False,
    )
    parser.add_argument("checkout", type=Path, help="of nuxt/nuxt-evals")
    parser.add_argument("package", type=Path, help="the folder of @vercel/agent-eval, unpacked")
    arguments, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        trials = run(arguments.checkout, arguments.package, Path(scratch), flags)
    return int(not report(trials))


if __name__ == "__main__":
    sys.exit(main())
