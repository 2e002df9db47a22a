"""Whole reviews on each API, under the rules of current models."""

import json
from itertools import pairwise

import pytest

from tests.command import review_json
from tests.fakes.model import Say, findings

CODE = "".join(f"total_{number} = price({number})\n" for number in range(300))


@pytest.fixture
def review(work, model):
    work.commit({"prices.py": "total = 0\n", "other.py": CODE})
    work.write({"prices.py": CODE})

    def review(route="", name="fake-model"):
        env = model.env(name) | {"NITLESS_BASE_URL": model.url + route, "NITLESS_EXPLORE_STEPS": "2"}
        return review_json(cwd=work.path, env=env)

    return review


@pytest.mark.parametrize(
    ("route", "name"), [("/messages", "claude-sonnet-5-6"), ("", "claude-sonnet-5-6"), ("/responses", "gpt-6.2-sol")]
)
def test_look_up_rounds_keep_the_thinking_and_read_the_round_before_from_the_cache(model, review, route, name):
    look = Say(calls=(("read_file", {"path": "other.py"}),), thinking="Hm.")
    model.will(look, look, findings())

    report = review(route, name)

    assert report["status"] == "complete"
    assert [json.dumps(seen.body).count('"signed') for seen in model.requests] == [0, 1, 2]
    for before, after in pairwise(report["usage"]["attempts"]):
        assert after["cached_tokens"] > before["prompt_tokens"] * 0.99


def test_a_review_without_tools_says_so(model, review):
    model.refuses = {"tools": "This model does not support tools"}

    assert any("refused tools for fake-model" in notice for notice in review()["notices"])
