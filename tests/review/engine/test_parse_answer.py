import json
from contextlib import suppress

import jsonschema
import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nitless.core.errors import InvalidReply
from nitless.llm.messages import Message, ModelReply
from nitless.review.engine.parse_answer import SCHEMA, read_answer, read_rulings

GOOD = {
    "file": "a.py",
    "line": 3,
    "quote": "b = 1/0",
    "title": "Division by zero",
    "category": "correctness",
    "severity": "high",
    "confidence": "high",
    "failure_scenario": "Importing it raises ``` an error.",
}
WHOLE = json.dumps({"summary": "Adds b.", "findings": [GOOD]})
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["file", "line"]), inner),
    max_leaves=4,
)


def read(text, **fields):
    return read_answer(ModelReply(Message("assistant", text), "m", **fields))


@pytest.mark.parametrize(
    "text",
    [
        WHOLE,
        f"Here is my review.\n```json\n{WHOLE}\n```\nThanks!",
        f'The form is {{"findings": []}}, so: {WHOLE}',
        f'{WHOLE}\nOtherwise I would say {{"findings": []}}.',
        f'The code builds {{"a": 1 and {{"b"}}. {WHOLE}',
        WHOLE.replace('"high"', '" High"').replace("3", '"3"'),
    ],
)
def test_the_answer_is_found_wherever_it_sits(text):
    [finding] = read(text).findings
    assert (finding.line, finding.severity, finding.model) == (3, "high", "m")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Looks good to me!",
        "{}",
        "[]",
        '{"findings": null}',
        '{"findings": [',
        '{"findings": [{"title": "x"}]}',
        '{"findings": []} {"findings": [{"file": "a.py", broken',
        "[" * 100_000,
        '{"a":' * 100_000,
    ],
    ids=range(10),
)
def test_no_bad_answer_passes_for_a_clean_one(text):
    with pytest.raises(InvalidReply):
        read(text)


def test_one_malformed_finding_does_not_lose_the_rest():
    answer = read(
        json.dumps({"findings": [GOOD | {"severity": "dire"}, "text", GOOD | {"cause": 7, "source": "check"}]})
    )
    assert [(finding.title, finding.source) for finding in answer.findings] == [("Division by zero", "model")]
    assert [dropped.reason for dropped in answer.dropped] == ["malformed", "malformed"]


def test_a_cut_off_answer_keeps_its_whole_findings_and_says_so():
    answer = read(json.dumps({"findings": [GOOD, GOOD]})[:-40], cut_off=True)
    assert len(answer.findings) == 1
    assert "cut off" in answer.flaw


def test_a_prompt_that_the_server_cut_gives_a_hint():
    assert "context_window" in read('{"findings": []}', prompt_cut=True).flaw


def test_an_answer_without_rulings_refutes_nothing():
    with pytest.raises(InvalidReply):
        read_rulings(ModelReply(Message("assistant", '{"findings": [], "rulings": []}'), "m"))


def test_the_schema_admits_what_the_reader_does():
    extras = dict.fromkeys(["replacement", "cause", "rule", "repeats"]) | {"introduced": True, "suggestion": ""}
    answer = {"summary": "", "findings": [GOOD | extras | {"end_line": 3}], "fixed": [], "rulings": []}
    answer["walkthrough"] = [{"file": "a.py", "group": "Sums", "change": "Adds them", "check": ""}]
    jsonschema.validate(answer, SCHEMA)
    assert len(read(json.dumps(answer)).findings) == 1


@given(st.dictionaries(st.sampled_from([*SCHEMA["properties"]["findings"]["items"]["required"]]), JSON_VALUES))
def test_any_field_may_hold_anything(fields):
    answer = read(json.dumps({"summary": fields.get("title"), "findings": [GOOD, GOOD | fields]}))
    assert len(answer.findings) + len(answer.dropped) == 2
    msgspec.json.encode(answer)


@given(st.integers(0, len(WHOLE) - 1))
def test_an_answer_cut_anywhere_is_never_clean(length):
    with suppress(InvalidReply):
        assert read(WHOLE[:length], cut_off=True).flaw


def test_a_cut_off_answer_that_echoes_the_empty_example_is_not_clean():
    with pytest.raises(InvalidReply, match="cut off"):
        read('The form is {"findings": []}. Now, line 3 divi', cut_off=True)
    assert "cut off" in read(f"A draft: {WHOLE} There is also", cut_off=True).flaw


def test_one_bad_ruling_does_not_lose_the_others():
    text = json.dumps(
        {"rulings": [{"id": 1, "ruling": "maybe"}, 7, {"id": "2", "ruling": "Refuted", "reason": "\ud83d"}]}
    )
    assert msgspec.json.encode(read_rulings(ModelReply(Message("assistant", text), "m"))) == (
        b'[{"id":2,"ruling":"refuted","reason":""}]'
    )


def test_an_endless_answer_is_refused():
    with pytest.raises(InvalidReply, match="longer than"):
        read('{"a":' * 500_000)


def test_half_of_a_surrogate_pair_is_dropped_wherever_it_stands():
    text = json.dumps({"findings": [GOOD | {"cause": {"file": "b\ud800.py", "line": 1}}], "fixed": ["a\udc00"]})

    answer = read_answer(ModelReply(Message("assistant", text), "m"))

    assert (answer.findings[0].cause.file, answer.fixed) == ("b.py", ("a",))
