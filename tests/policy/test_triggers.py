import pytest
from msgspec.structs import replace

from nitless.config.layers import SettingsLayers
from nitless.config.policy import Policy
from nitless.config.settings import Settings
from nitless.core.pulls import Pull, PullRef, RepoRef, User
from nitless.policy.scope import AclLine
from nitless.policy.triggers import (
    PullSnapshot,
    RepoConfig,
    why_filtered,
    why_no_automatic_reviews,
    why_not_admitted,
    why_refused,
)

ME, AUTHOR, STRANGER, APP = User("nitless[bot]", True), User("author"), User("stranger"), User("updater[bot]", True)
PULL = Pull(
    ref=PullRef(RepoRef("https://forge.invalid", "acme/api"), 1),
    url="",
    title="",
    body="",
    author=AUTHOR,
    is_open=True,
    is_draft=False,
    labels=(),
    head="a" * 40,
    head_branch="topic",
    base_branch="main",
    base=None,
    default_branch="main",
    from_fork=False,
    is_private=True,
)


def rules(acl=None, mode="on_ready", **settings):
    line = acl and AclLine("acme/*", tuple(acl.split()))
    return RepoConfig(
        policy=Policy(mode=mode), layers=SettingsLayers(), settings=Settings(**settings), in_scope=True, acl=line
    )


def reason(skip):
    return skip and skip.code


def test_modes():
    automatic = {
        mode: reason(why_no_automatic_reviews(rules(mode=mode))) for mode in ("off", "on_request", "on_ready", "auto")
    }

    assert automatic == {"off": "mode_off", "on_request": "on_request", "on_ready": None, "auto": None}
    assert [reason(why_refused(PULL, Policy(mode=mode))) for mode in ("off", "on_request")] == ["mode_off", None]


@pytest.mark.parametrize(
    ("facts", "policy", "automatic", "requested"),
    [
        ({}, {}, None, None),
        ({"is_open": False}, {}, "pull_request_closed", "pull_request_closed"),
        ({"author": ME}, {"review_bots": True}, "own_pull_request", None),
        ({"head_branch": "nitless/issue-4"}, {}, "own_pull_request", None),
        ({"head_branch": "nitless/issue-4", "from_fork": True}, {}, None, None),
        ({"is_draft": True}, {}, "draft", None),
        ({"is_draft": True}, {"review_drafts": True}, None, None),
        ({"author": APP}, {}, "bot_author", None),
        ({"author": APP}, {"review_bots": True, "allowed_authors": ("Updater",)}, None, None),
        ({"labels": ("Nitless:Skip",)}, {}, "skip_label", "skip_label"),
        ({}, {"allowed_authors": ("maintainer",)}, "author_not_allowed", "author_not_allowed"),
        ({"labels": ("ready",)}, {"label_filter": ("ready", "backend")}, "missing_label", "missing_label"),
        ({"labels": ("Backend", "ready")}, {"label_filter": ("ready", "backend")}, None, None),
    ],
)
def test_a_request_overrides_some_filters(facts, policy, automatic, requested):
    pull = replace(PULL, **facts)

    assert reason(why_filtered(pull, ME, Policy(**policy))) == automatic
    assert reason(why_refused(pull, Policy(**policy))) == requested


LABELLED = {"author": STRANGER, "labels": ("nitless:review",)}


@pytest.mark.parametrize(
    ("facts", "known", "operator", "expected"),
    [
        ({}, {}, {}, None),
        ({"author": STRANGER}, {}, {}, "outside_author"),
        ({}, {"pusher": STRANGER}, {}, "outside_pusher"),
        ({"author": STRANGER}, {"pusher": AUTHOR}, {}, "outside_author"),
        ({"author": STRANGER}, {}, {"outside_authors": "all"}, None),
        (LABELLED, {"vouched": True}, {"outside_authors": "labelled"}, None),
        (LABELLED, {"vouched": False}, {"outside_authors": "labelled"}, "outside_author"),
        (LABELLED, {"vouched": True}, {}, "outside_author"),
        ({"author": STRANGER}, {}, {"acl": "stranger"}, None),
        ({}, {}, {"acl": "stranger"}, "outside_author"),
        ({"author": STRANGER}, {}, {"acl": "* !stranger", "outside_authors": "all"}, "outside_author"),
        ({}, {"pusher": APP}, {}, None),
        ({"from_fork": True}, {"pusher": APP}, {}, "outside_pusher"),
        ({}, {"pusher": APP}, {"allowed_users": ("author",)}, "outside_pusher"),
    ],
)
def test_author_and_pusher_must_both_be_let_in(facts, known, operator, expected):
    snapshot = PullSnapshot(pull=replace(PULL, **facts), trigger_users=frozenset({"author"}), **known)

    assert reason(why_not_admitted(snapshot, rules(**operator))) == expected
