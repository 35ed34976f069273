"""A large reading is parsed only where it differs from a seed, and gives what a full parse gives."""

import json
from types import SimpleNamespace

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vercel_eval.checks.matching.numbers import parse_exactly
from vercel_eval.records.store.folder import RunFolder
from vercel_eval.text import is_identical
from vercel_eval.trial import incremental_json, state_parsing
from vercel_eval.trial.auxiliary.outcomes import ReferenceCache, ReferenceOutcome
from vercel_eval.trial.incremental_json import NeedsFullParse, ParsedJson, parse_changes
from vercel_eval.trial.state_parsing import parse_reading

DB = SimpleNamespace(name="db", format="json")
WORLD = {
    "orders": {f"o{number}": {"status": "paid", "note": "x" * 40} for number in range(1000)},
    "log": [{"line": number, "text": "y" * 40} for number in range(1000)],
}
SEED = json.dumps(WORLD)
# Few values, so that two draws have much in common. Python takes several of them for equal.
VALUES = st.recursive(
    st.sampled_from([0, 0.0, -0.0, False, 1, 1.0, True, None, 10**30, 'é",]']),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from("ab,"), inner),
    max_leaves=10,
)


@pytest.fixture
def parsed(monkeypatch):
    """The length of each text that is parsed, starting from an empty cache."""
    lengths = []

    def counting(text):
        lengths.append(len(text))
        return parse_exactly(text)

    async def slow_worker(function, *args, **kwargs):
        await anyio.wait_all_tasks_blocked()
        return function(*args, **kwargs)

    for module in (incremental_json, state_parsing):
        monkeypatch.setattr(module, "parse_exactly", counting)
    monkeypatch.setattr(state_parsing, "compute", slow_worker)
    monkeypatch.setattr(state_parsing, "_MAX_INLINE_LENGTH", 10_000)
    monkeypatch.setattr(state_parsing, "_recent_seeds", [])
    return lengths


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(VALUES, VALUES, st.sampled_from([None, 1]))
def test_parsing_the_changes_gives_what_a_full_parse_gives(old, new, indent):
    before, after = (json.dumps([each], indent=indent, ensure_ascii=False) for each in (old, new))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(incremental_json, "_MIN_SPLIT_SIZE", 0)
        value = parse_changes(after.encode(), ParsedJson(before.encode(), [old]), limit=10_000)
    assert json.dumps(value, indent=indent, ensure_ascii=False) == after
    assert is_identical(value, [old]) == (before == after)


@pytest.mark.anyio
async def test_trials_that_start_together_parse_their_seed_once(parsed):
    values = []

    async def read():
        values.append(await parse_reading(DB, SEED, is_seed=True))

    async with anyio.create_task_group() as trials:
        for _ in range(4):
            trials.start_soon(read)
    values.append(await parse_reading(DB, SEED, is_seed=False))
    assert parsed == [len(SEED)]
    assert values[0] == WORLD and all(each is values[0] for each in values)


@pytest.mark.anyio
async def test_a_later_reading_is_parsed_only_where_it_has_changed(parsed):
    seed = await parse_reading(DB, SEED, is_seed=True)
    text = SEED.replace('"paid"', '"lost"', 1).replace('{"line": 500,', '7, {"line": 500,')
    after = await parse_reading(DB, text, is_seed=False)
    assert sum(parsed[1:]) < 200
    assert json.dumps(after) == text and seed == WORLD
    assert after["orders"]["o1"] is seed["orders"]["o1"] and after["log"][-1] is seed["log"][-1]


@pytest.mark.anyio
async def test_json_lines_are_parsed_only_where_they_have_changed(parsed):
    log = SimpleNamespace(name="log", format="jsonl")
    text = "".join(json.dumps(line) + "\r\n\n" for line in WORLD["log"])
    await parse_reading(log, text, is_seed=True)
    parsed.clear()
    assert await parse_reading(log, text + "[1]", is_seed=False) == [*WORLD["log"], [1]]
    assert await parse_reading(log, text.partition("\n")[2], is_seed=False) == WORLD["log"][1:]
    assert parsed == [3]
    with pytest.raises(ValueError, match="line 2001 is not JSON"):
        await parse_reading(log, text + "[1,\n2]", is_seed=False)


async def outcome(text):
    try:
        return repr(await parse_reading(DB, text, is_seed=False))
    except ValueError as error:
        return str(error)


@pytest.mark.anyio
@pytest.mark.parametrize(
    "edit",
    [
        '"o0": NaN, "z":',
        '"z": 1e999, "o0":',
        '"o0": 1e999, "o0":',
        '"o1": 1, "o0":',
        '"z": 0.12345678901234567890123, "o0":',
        '"\\ud83d": "\\ud83d", "o0":',
        '"z": "\ud83d", "o0":',
        '"z": "\t", "o0":',
        '"z": 01, "o0":',
        '"z": [1,], "o0":',
        '"o0"',
        *(f'"z": {"[" * depth}{"]" * depth}, "o0":' for depth in (98, 99, 5000)),
    ],
    ids=lambda edit: ascii(edit[:20]),
)
async def test_a_cached_seed_changes_no_value_and_no_error(parsed, edit):
    text = SEED.replace('"o0":', edit)
    alone = await outcome(text)
    await parse_reading(DB, SEED, is_seed=True)
    is_same = await outcome(text) == alone
    assert is_same


@pytest.mark.parametrize(
    "text", [SEED.replace("paid", "lost"), '{"log": [' + "0," * 2**21 + "0]}"], ids=len
)
def test_a_reading_with_much_that_is_new_is_left_to_a_full_parse(parsed, text):
    with pytest.raises(NeedsFullParse):
        parse_changes(text.encode(), ParsedJson(SEED.encode(), WORLD), limit=10_000)
    assert not parsed


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("format", "seed", "text"),
    [
        ("json", SEED, json.dumps({"orders": dict.fromkeys(range(70_000), 0)})),
        ("json", json.dumps([0] * 70_000), json.dumps([1, *[0] * 70_000])),
        ("jsonl", "1\n" * 40_000, "0\n" * 70_000),
    ],
    ids=["new keys", "a long list", "new lines"],
)
async def test_a_great_many_small_members_are_not_handled_one_by_one_on_the_event_loop(
    parsed, monkeypatch, format, seed, text
):
    async def worker(function, text, *, by_line):
        return function("[]", by_line=by_line)

    state = SimpleNamespace(name="db", format=format)
    monkeypatch.setattr(state_parsing, "_MAX_INLINE_LENGTH", 2**21)
    await parse_reading(state, seed, is_seed=True)
    parsed.clear()
    monkeypatch.setattr(state_parsing, "compute", worker)
    await parse_reading(state, text, is_seed=False)
    assert parsed == [len(text) if format == "json" else len("[]")]


def test_a_file_that_a_retry_has_moved_or_replaced_is_not_linked_to(tmp_path):
    folder, data = RunFolder(tmp_path), SEED.encode() * 2
    folder.write_or_link("a/state", data)
    folder.write_or_link("a/state", data.upper())
    folder.write_or_link("b/state", data)
    (tmp_path / "b").rename(tmp_path / "attempt")
    folder.write_or_link("c/state", data)
    folder.close()
    assert all((tmp_path / each / "state").read_bytes() == data for each in ("attempt", "c"))


def test_a_reference_keeps_only_its_changes_and_only_until_its_case_is_done():
    spec = SimpleNamespace(name="shop", reference=SimpleNamespace(case="a"))
    cache = ReferenceCache()
    cache.expect([spec, spec])
    planned = {"db": WORLD | {"total": parse_exactly("0.12345678901234567890123")}}
    base = cache.shared_seeds(spec, {"db": WORLD})
    assert not cache.shared_seeds(spec, {"db": json.loads(SEED)})
    cache.put(spec, ReferenceOutcome.of("plan", base, planned, {}))
    cache.release(spec)
    (kept,) = cache.known(spec)
    assert len(kept.packed_changes) < 500 and kept.readings()["db"]["log"] is WORLD["log"]
    for each in (kept, kept.without_base()):
        assert each.readings() == planned
        assert str(each.readings()["db"]["total"]) == "0.12345678901234567890123"
    cache.release(spec)
    assert not cache.known(spec)
