"""Checks that run a grader."""

import posixpath
from collections.abc import Mapping, Sequence

from vercel_eval.checks.matchers import expectations, objection
from vercel_eval.checks.protocol import Evidence, Verdict
from vercel_eval.errors import Fault
from vercel_eval.programs import blamed
from vercel_eval.sandbox.channels import Output
from vercel_eval.sandbox.link import Declined
from vercel_eval.sandbox.session import MAX_TREE, File, Sandbox
from vercel_eval.spec.document import scalar
from vercel_eval.spec.model import Check
from vercel_eval.spec.templates import render_command, render_env
from vercel_eval.steps import complaint, files_of
from vercel_eval.text import brief, is_number


async def _take(wanted: Mapping[str, Sequence[str]], sandboxes: Mapping[str, Sandbox], target: Sandbox) -> None:
    for name, paths in wanted.items():
        for path in map(posixpath.normpath, paths):
            # What the agent deleted must be gone here too.
            await target.run(["find", path if path.startswith("/") else f"./{path}", "!", "-path", "./.", "-delete"])
            try:
                for file, _, executable in await sandboxes[name].walk(path):
                    await target.write([File(file, await sandboxes[name].read(file, MAX_TREE), executable)])
            except Declined as error:
                if not error.missing:
                    raise Declined(f"cannot take `{path}` from sandbox `{name}`: {error}") from None


def _scored(output: Output) -> Verdict:
    last = output.stdout.strip().rpartition("\n")[2].strip()
    score = scalar(last)
    if is_number(score) and 0 <= score <= 1:
        return Verdict(score == 1, f"scored {score}", float(score))
    return Verdict(False, f"expected a score from 0 to 1 as the last line, found {brief(last)}")


async def command(check: Check, evidence: Evidence) -> Verdict:
    options = check.options
    sandbox = evidence.sandboxes[options["sandbox"]]
    env = render_env(options["env"], evidence.scope)
    try:
        await _take(options["take"], evidence.sandboxes, sandbox)
    except Declined as error:
        return Verdict(False, str(error))
    if options["files"]:
        try:
            folder = env["CHECK_FILES"] = await sandbox.scratch()
            for name, source in options["files"].items():
                await sandbox.write(files_of(source, posixpath.join(folder, name)))
        except Declined as error:
            return Verdict(False, f"the agent left no room for the grader's files: {error}")  # seed found room
    output = await sandbox.run(render_command(options["run"], evidence.scope), env=env, timeout=options["timeout"])
    if options["files"]:  # a later trial may get this sandbox
        await sandbox.run(["rm", "-rf", env["CHECK_FILES"]])

    program = blamed(options["run"], output, evidence.missing_programs.get(check.name, ()))
    if program and await sandbox.missing([program], env.get("PATH")):
        advice = f"; if the agent is to make it, begin with `test -x {program} &&`" if "/" in program else ""
        raise Fault(f"the grader's program `{program}` is missing, and was before the agent ran{advice}")
    wanted = expectations(options, evidence.scope)
    failure = complaint(output, options["timeout"])
    # `grep -c` prints 0 and exits with 1, so output that shows what a matcher asks for excuses an ordinary exit code.
    shows = output.stdout.strip() and wanted.keys() - {"not_contains"}
    if failure and (output.timed_out or (output.exit_code or 0) >= 126 or not shows):
        verdict = Verdict(False, f"the grader {failure}")
    elif options["score"]:
        verdict = _scored(output)
    else:
        verdict = Verdict.of(objection(wanted, output.stdout), "as expected" if wanted else "exited with 0")
    detail = (
        f"{verdict.detail}; the grader {failure}"
        if failure and not verdict.passed and failure not in verdict.detail
        else verdict.detail
    )
    return Verdict(verdict.passed, detail, verdict.score, output.stdout + output.stderr)
