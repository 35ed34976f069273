"""The examples in docs/extending.md, installed as an outsider's package."""

import re
import subprocess
import sys
import tomllib

from harness import ROOT, spec


def test_an_outsiders_agent_check_and_backend(cli):
    page = (ROOT / "docs/extending.md").read_text()
    cli.write("my_plugins.py", "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)))
    groups = tomllib.loads(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])["project"][
        "entry-points"
    ]
    lines = [
        f"[{group}]\n{name} = {target}"
        for group, entries in groups.items()
        for name, target in entries.items()
    ]
    lines = [
        line.replace("\nparrot =", "\nmodeller = my_plugins:parrot\nparrot =") for line in lines
    ]
    cli.write("my_plugins-1.dist-info/entry_points.txt", "\n".join(lines))
    cli.write("my_plugins-1.dist-info/METADATA", "Name: my-plugins\nVersion: 1\n")
    check = {"name": "brief", "custom": {"use": "short", "with": {"words": 2}}}
    cli.write("spec.yaml", spec(agent={"custom": {"use": "parrot"}}, checks=[check]))
    # Without -I, so that the working folder counts as installed.
    command = [
        "env",
        f"XDG_STATE_HOME={cli.state}",
        sys.executable,
        "-m",
        "vercel_eval",
        "run",
        "spec.yaml",
        "--backend=loud",
    ]
    ran = subprocess.run(
        [*command, "--allow-unisolated"], cwd=cli.work, capture_output=True, text=True
    )
    assert ran.returncode == 0 and "creating ve-" in ran.stdout and "✓ brief" in ran.stdout, ran
    flags = ["--agent=modeller", "--backend=local", "--isolation=none"]
    bare = subprocess.run([*command, *flags], cwd=cli.work, capture_output=True, text=True)
    assert bare.returncode == 2 and "without isolation" in bare.stderr, bare
    missing = cli("run", "spec.yaml")
    assert missing.code == 2 and "there is no check `short`" in missing.stderr


def test_only_a_model_takes_a_suffix(cli):
    ran = cli.run(spec(), "--agent=nop:foo")
    assert ran.code == 2 and "takes nothing after its name" in ran.stderr


TAKES_THE_SEED_APART = """
from vercel_eval.checks.protocol import Verdict

async def empties(check, evidence):
    rows = evidence.before["rows"]
    was_whole = bool(rows)
    rows.clear()
    return Verdict(was_whole, "another trial has emptied it")
"""


def test_a_check_cannot_change_a_large_reading_for_other_trials(cli):
    cli.write("mine.py", TAKES_THE_SEED_APART)
    cli.write("mine-1.dist-info/entry_points.txt", "[vercel_eval.checks]\nempties = mine:empties")
    cli.write("mine-1.dist-info/METADATA", "Name: mine\nVersion: 1\n")
    content = spec(
        state={"rows": {"run": "python3 -c 'print(list(range(20000)))'"}},
        checks=[{"name": "whole", "custom": {"use": "empties"}}],
    )
    in_the_working_folder = ("-c", "import sys; del sys.argv[1:4]; import vercel_eval.__main__")
    cli.run(content, "--trials=2", "--jobs=1", python=in_the_working_folder).passed()
