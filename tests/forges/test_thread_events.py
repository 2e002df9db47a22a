"""The webhooks that say that a finding may have been dismissed, or be open again."""

import json

import pytest

from nitless.core import events
from nitless.forges.gitlab.hooks import GitLabHooks

ABOUT = {"project": {"id": 1, "path_with_namespace": "acme/app"}, "user": {"id": 2, "username": "ann"}}
EMOJI = {"merge_request": {"iid": 7}, "note": {"id": 3}}
UPDATE = {"object_attributes": {"iid": 7, "action": "update"}}


@pytest.mark.parametrize(
    ("name", "payload", "counts"),
    [
        ("Emoji Hook", EMOJI | {"object_attributes": {"name": "thumbsdown"}}, True),
        ("Emoji Hook", EMOJI | {"object_attributes": {"name": "tada"}}, False),
        ("Emoji Hook", {"issue": {"iid": 7}, "object_attributes": {"name": "thumbsdown"}}, False),
        ("Merge Request Hook", UPDATE | {"changes": {}}, True),
        ("Merge Request Hook", UPDATE | {"changes": {"title": {"previous": "a", "current": "b"}}}, False),
    ],
)
def test_gitlab_reports_a_thumbs_down_and_resolved_threads(name, payload, counts):
    delivery = GitLabHooks("https://gitlab.example").parse(
        {"x-gitlab-event": name}, json.dumps(ABOUT | payload).encode()
    )
    assert isinstance(delivery.event, events.ThreadChanged) == counts
