import json
import os
import sys
import time
from base64 import urlsafe_b64encode
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import anyio
import pytest

from vercel_eval.backends.vercel import credentials
from vercel_eval.backends.vercel.credentials import Credentials, current_credentials
from vercel_eval.errors import Refusal

IDS = {"VERCEL_TEAM_ID": "team_env", "VERCEL_PROJECT_ID": "prj_env"}
LOGIN = {"scope": "acme", "project": "evals"}
# The fake CLI logs its arguments, and the token too if one reaches it from the environment.
FAKE_CLI = """\
#!{python}
import os, sys, time
words = sys.argv[1:]
if os.getenv("VERCEL_TOKEN"):
    words.append(os.getenv("VERCEL_TOKEN"))
with open({log!r}, "a") as log:
    print(*words, file=log)
time.sleep({delay})
print({stdout!r})
print({stderr!r}, file=sys.stderr)
sys.exit({code})
"""


def oidc(seconds=3600):
    claims = {"owner_id": "team_claim", "project_id": "prj_claim", "exp": time.time() + seconds}
    payload = urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=")
    return f"hush.{payload}.signature"


@pytest.fixture(autouse=True)
def environment(monkeypatch, tmp_path):
    for name in credentials.VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(credentials, "_issued", {})
    monkeypatch.setenv("PATH", str(tmp_path))  # never the real CLI

    def set_variables(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    return set_variables


@pytest.fixture
def vercel(tmp_path):
    """Installs a fake CLI, and gives a function that lists the calls to it."""
    log = tmp_path / "calls"

    def install(stdout, stderr="", code=0, delay=0.1):
        script = FAKE_CLI.format(
            python=sys.executable,
            log=str(log),
            delay=delay,
            stdout=stdout,
            stderr=stderr,
            code=code,
        )
        (tmp_path / "vercel").write_text(script)
        os.chmod(tmp_path / "vercel", 0o755)
        return lambda: log.read_text().splitlines()

    return install


def get(settings=None):
    return anyio.run(current_credentials, settings or {})


def refused(settings=None):
    with pytest.raises(Refusal) as caught:
        get(settings)
    assert "hush" not in str(caught.value)
    return str(caught.value)


def test_an_access_token_is_stripped_hidden_and_never_shadowed(environment):
    environment(VERCEL_TOKEN=" hush\n", VERCEL_OIDC_TOKEN=oidc(-1), **IDS)
    assert get() == Credentials("hush", "team_env", "prj_env")
    assert "hush" not in repr(get())


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({}, "no Vercel credentials"),
        ({"VERCEL_TOKEN": "hush"}, "set VERCEL_TEAM_ID and VERCEL_PROJECT_ID"),
        (IDS, "set VERCEL_TOKEN"),
        ({"VERCEL_TOKEN": "hush\nhush", **IDS}, "characters"),
        ({"VERCEL_TOKEN": "hush…", **IDS}, "characters"),
        ({"VERCEL_OIDC_TOKEN": oidc(-1)}, "expired"),
        ({"VERCEL_OIDC_TOKEN": oidc(-1), "VERCEL_TOKEN": "hush"}, "also set VERCEL_TEAM_ID"),
        ({"VERCEL_OIDC_TOKEN": "hush.hush.hush"}, "not an OIDC token"),
        ({"VERCEL_OIDC_TOKEN_FILE": "hush"}, "cannot read"),
    ],
)
def test_refusals_say_what_to_set(environment, variables, message):
    environment(**variables)
    assert message in refused()


def test_ids_come_from_the_claims_unless_both_are_set(environment):
    token = oidc()
    environment(VERCEL_OIDC_TOKEN=token, VERCEL_TEAM_ID="team_env")
    assert get() == Credentials(token, "team_claim", "prj_claim")
    environment(**IDS)
    assert get() == Credentials(token, "team_env", "prj_env")


def test_a_token_file_is_read_again(environment, tmp_path):
    environment(VERCEL_OIDC_TOKEN_FILE=str(tmp_path / "token"))
    for token in (oidc(100), oidc(200)):
        (tmp_path / "token").write_text(token + "\n")
        assert get().token == token


def test_the_login_wins_and_is_asked_once_by_many_event_loops(environment, vercel):
    environment(VERCEL_TOKEN="other", **IDS)
    token = oidc()
    calls = vercel(json.dumps({"token": token}))
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(get, [LOGIN] * 8)) == {Credentials(token, "team_claim", "prj_claim")}
    assert calls() == ["project token evals --scope acme --json"]


def test_renewal_comes_early_and_may_fail_while_the_token_lasts(vercel, monkeypatch):
    def after(seconds):
        monkeypatch.setattr(
            credentials, "time", SimpleNamespace(time=lambda: time.time() + seconds)
        )

    first = oidc(3600)
    vercel(json.dumps({"token": first}))
    assert get(LOGIN).token == first
    after(3400)
    calls = vercel("", code=1)
    assert get(LOGIN).token == get(LOGIN).token == first and len(calls()) == 2
    after(3500)
    second = oidc(7200)
    vercel(json.dumps({"token": second}))
    assert get(LOGIN).token == second
    after(7300)
    vercel("", code=1)
    assert "vercel login" in refused(LOGIN)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (("hush", f"No such project {oidc()}", 1), "No such project"),
        (("hush",), "no token"),
        (("[]",), "no token"),
    ],
)
def test_a_failing_cli_is_explained_without_its_output(vercel, answer, message):
    vercel(*answer)
    assert message in refused(LOGIN)


def test_a_silent_cli_is_given_up_on(vercel, monkeypatch):
    monkeypatch.setattr(credentials, "CLI_TIMEOUT", 0.2)
    vercel("", delay=60)
    assert "did not answer" in refused(LOGIN)


def test_the_flags_need_each_other_and_the_cli():
    assert "go together" in refused({"scope": "acme"})
    assert "take names" in refused({"scope": "acme", "project": "--debug"})
    assert "npm install" in refused(LOGIN)
