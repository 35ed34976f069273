"""The models that users are shown are current and have a price, in the pinned libraries."""

import re
from pathlib import Path

import pytest

from providers import KEY
from vercel_eval.models.prices import has_price
from vercel_eval.models.providers import build_model
from vercel_eval.spec.model import Model

ROOT = Path(__file__).parents[2]
SHOWN = (
    "README.md",
    "docs/**/*.md",
    "examples/**/*.md",
    "examples/**/*.yaml",
    "examples/**/*.yml",
    "runner/vercel_eval/authoring/starters/*/*.yaml",
    "runner/vercel_eval/presets/*.yaml",
    "schemas/*.json",
    "tests/e2e/test_preset*.py",
    "tests/support/players.py",
)
NAME = re.compile(r"\b(?:gpt|claude-[a-z]+|claude|gemini)-\d(?:[\w.-]*\w)?")
MAKERS = {"gpt": "openai", "claude": "anthropic", "gemini": "google"}


def flaw(name):
    """Why `name` should not be shown, if so. An announced end counts, whatever its date."""
    maker = MAKERS[name.partition("-")[0]]
    if maker == "anthropic":
        name = name.replace(".", "-")  # AI Gateway writes versions with a dot
    built = build_model(Model(id=f"{maker}:{name}"))
    if built.profile.get("deprecation"):
        return "deprecated"
    return None if has_price(built) else "unpriced"


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    for provider in ("OPENAI", "ANTHROPIC", "GOOGLE"):
        monkeypatch.setenv(f"{provider}_API_KEY", KEY)
    for provider in ("OPENAI", "ANTHROPIC", "GOOGLE_GEMINI"):
        monkeypatch.delenv(f"{provider}_BASE_URL", raising=False)


def test_no_model_that_is_shown_is_deprecated_or_unpriced():
    places = {
        name: str(path.relative_to(ROOT))
        for pattern in SHOWN
        for path in ROOT.glob(pattern)
        for name in NAME.findall(path.read_text())
    }
    assert places
    flaws = [f"{name} in {place} is {why}" for name, place in places.items() if (why := flaw(name))]
    assert flaws == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("model:anthropic:claude-sonnet-4-5.", "deprecated"),
        ("`vercel:anthropic/claude-sonnet-4.5`", "deprecated"),
        ("openai:gpt-5,", "deprecated"),
        ('"openai:gpt-5-mini"', "deprecated"),
        ("google:gemini-2.5-flash", "deprecated"),
        ("openai:gpt-99", "unpriced"),
    ],
)
def test_an_old_or_unknown_name_is_found(text, expected):
    assert [flaw(name) for name in NAME.findall(text)] == [expected]
