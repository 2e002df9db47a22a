import pytest
from msgspec.structs import replace

from nitless.config.loader import from_mapping, from_variables
from nitless.config.sessions import SessionSettings
from nitless.core.errors import UsageError
from nitless.core.pulls import RepoRef, User
from nitless.core.sessions import Prompt, Session, Speaker
from nitless.policy import autofix
from nitless.policy.autofix import FeedbackInput, InlineFeedback, SessionLoad

ME, LINTER = User("nitless[bot]", is_bot=True), User("linter[bot]", is_bot=True)
REVIEW = FeedbackInput(kind="review", author=User("maintainer"), body="Rename it.")
REPLY = InlineFeedback(path="app.py", body="As asked.", is_reply=True)
SESSION = Session(repo=RepoRef("https://forge.invalid", "acme/app"), title="Fix", started_by=Speaker("author"))


def reason(given=REVIEW, *, served=True, tracked=True, is_open=True, writes=True, usd=0, load=(0, 0), **chosen):
    settings, prompt = (
        SessionSettings(**{"autofix": True} | chosen),
        Prompt(kind="feedback", text="", speaker=Speaker("a")),
    )
    skip = (
        autofix.why_autofix_off(settings, is_served=served, is_tracked=tracked)
        or autofix.why_ignored(given, settings, ME, is_open=is_open, can_write=writes)
        or autofix.why_full(replace(SESSION, usd=usd), SessionLoad(*load), settings, prompt)
    )
    return skip and skip.code


@pytest.mark.parametrize(
    ("expected", "given", "facts"),
    [
        (None, {}, {}),
        (None, {"author": ME}, {"writes": False}),
        (None, {"author": LINTER}, {"autofix_bots": ("linter[bot]",), "writes": False}),
        (None, {}, {"load": (0, 999), "autofix_attempts": "unlimited"}),
        ("disabled", {}, {"autofix": False}),
        ("disabled", {}, {"served": False}),
        ("untracked_pull_request", {}, {"tracked": False}),
        ("pull_request_not_open", {}, {"is_open": False}),
        ("reviews_disabled", {}, {"autofix_reviews": False}),
        ("pr_comments_disabled", {"kind": "comment"}, {"autofix_comments": False}),
        ("author_lacks_write_permission", {}, {"writes": False}),
        ("unsupported_author_type", {"author": User("ghost")}, {}),
        ("bot_pr_comment", {"kind": "comment", "author": LINTER}, {"autofix_bots": ("linter[bot]",)}),
        ("bot_not_allowed", {"author": LINTER}, {"autofix_bots": ("linter",)}),
        ("own_reviews_disabled", {"author": ME}, {"autofix_own_reviews": False}),
        ("own_review_replies", {"author": ME, "body": "", "remarks": (REPLY,)}, {}),
        ("explicit_mention", {"body": "", "mentions_us": True}, {}),
        ("review_state_not_actionable", {"state": "approve"}, {}),
        ("empty_feedback", {"body": " \n"}, {}),
        ("feedback_too_large", {"body": "é" * 100_000}, {}),
        ("budget_exhausted", {}, {"usd": 10.01}),
        ("queue_full", {}, {"load": (10, 0)}),
        ("attempt_limit", {}, {"load": (0, 30)}),
    ],
)
def test_feedback_is_queued_only_if_no_reason_stands_against_it(expected, given, facts):
    assert reason(replace(REVIEW, **given), **facts) == expected


@pytest.mark.parametrize(("typed", "meant"), [("5", 5), ("unlimited", "unlimited"), (" Unlimited ", "unlimited")])
def test_attempts_are_a_positive_number_or_unlimited(typed, meant):
    assert from_variables(SessionSettings, {"NITLESS_AUTOFIX_ATTEMPTS": typed}) == {"autofix_attempts": meant}


@pytest.mark.parametrize(
    "raw",
    [
        {"autofix_attempts": 0},
        {"autofix_attempts": "many"},
        {"on": ["label"]},
        {"automations": [{"name": "No prompt"}]},
        {
            "automations": [
                {"name": "A", "event": "ci_failed", "prompt": "B", "repository": "https://forge.invalid/a/b"}
            ]
        },
    ],
)
def test_a_bad_setting_is_named(raw):
    with pytest.raises(UsageError, match=next(iter(raw))):
        from_mapping(SessionSettings, raw, "nitless.toml")
