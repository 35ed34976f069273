"""What the relay records of a reply in Chat Completions."""

import json

import pytest

from vercel_eval.agents.relay.streams import Event, mask_keys
from vercel_eval.models.keys import KeyMasker
from vercel_eval.models.replies.readers import ChatReader

KEY = "sk-test-0123456789abcdef"


@pytest.mark.anyio
@pytest.mark.parametrize(
    "delta",
    [
        lambda piece: {"reasoning": piece},
        lambda piece: {"reasoning_text": piece},
        lambda piece: {"reasoning_details": [{"summary": piece}]},
    ],
)
async def test_a_key_that_is_split_over_events_is_masked_in_every_field_that_is_read(delta):
    async def events():
        for piece in (f"It is {KEY[:9]}", KEY[9:]):
            yield Event(f"data: {json.dumps({'choices': [{'delta': delta(piece)}]})}\n\n")

    reader = ChatReader()
    async for event in mask_keys(events(), KeyMasker({"KEY": KEY})):
        reader.add_event(event.data())
    assert reader.reply().reasoning.startswith("It is ")
    assert KEY not in reader.reply().reasoning


def test_a_call_in_a_later_choice_is_recorded():
    call = {"id": "1", "function": {"name": "bash", "arguments": "{}"}}
    messages = [{"content": "Well."}, {"tool_calls": [call]}]
    reader = ChatReader()
    reader.add_body({"choices": [{"message": message} for message in messages]})
    assert [each.name for each in reader.reply().calls] == ["bash"]
