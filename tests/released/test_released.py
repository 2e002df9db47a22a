"""What a released version stored still opens. Each folder here was written by that version's `record.py`."""

import json
from pathlib import Path

import msgspec
import pytest
import sqlalchemy as sa

from nitless.core.reason import decode_reason, encode_reason
from nitless.core.sessions import TurnEnded
from nitless.publish.markers import Markers, visible_text
from nitless.store import reviews, spend
from nitless.store.database import database_url, migrate, new_engine
from nitless.store.schema import metadata
from tests.command import nitless
from tests.fakes.model import findings
from tests.pull_stories import DIVISION, INDEX, counts, ours, status
from tests.released.restore import SAMPLE_PULL, STORAGE_KEY, Recording, settings_for
from tests.released.stored_types import STORED_TYPES
from tests.running_service import FINDS_THE_BUG
from tests.sessions import FIXED, ends, fetched, log_of, propose, said, shell
from tests.sites import HostedTopic

pytestmark = pytest.mark.parametrize("folder", [Path(__file__).with_name("0.1.0")], ids=lambda folder: folder.name)

JSON_COLUMNS = {
    ("events", "payload"): "event",
    ("reports", "report"): "report",
    ("charges", "attempt"): "model call",
    ("sessions", "details"): "session",
    ("session_prompts", "prompt"): "session prompt",
    ("session_entries", "entry"): "session log entry",
    ("session_memories", "memory"): "session memory",
}


@pytest.fixture(params=["sqlite", "postgres"])
def url(request):
    return request.getfixturevalue("postgres").new_database() if request.param == "postgres" else None


def assert_holds(value, stored):
    """Decoding skips a field that it does not know, so a renamed field would otherwise be lost in silence."""
    if isinstance(value, msgspec.Struct):
        fields = {each.encode_name: getattr(value, each.name) for each in msgspec.structs.fields(value)}
        config = value.__struct_config__
        value = [*fields.values()][: len(stored)] if config.array_like else fields | {config.tag_field: config.tag}
    if isinstance(stored, dict):
        assert stored.keys() <= value.keys()
        for key in stored:
            assert_holds(value[key], stored[key])
    elif isinstance(stored, list):
        for item, stored_item in zip(value, stored, strict=True):
            assert_holds(item, stored_item)
    else:
        assert msgspec.to_builtins(value, enc_hook=encode_reason) == stored


@pytest.mark.parametrize("place", STORED_TYPES)
def test_every_field_tag_and_choice_of_a_stored_type_still_loads(folder, place):
    for sample in Recording(folder).load("samples.json")[place]:
        assert_holds(msgspec.convert(sample, STORED_TYPES[place], dec_hook=decode_reason), sample)


def test_markers_of_every_kind_are_read_and_trusted(folder):
    markers = Markers([STORAGE_KEY], SAMPLE_PULL, html=True)
    for sample in Recording(folder).load("markers.json"):
        kind, comment = sample["kind"], sample["comment"]
        marked = markers.read(kind, STORED_TYPES.get(f"{kind} marker", str), comment)
        assert marked.trusted
        assert_holds(marked.content, sample["content"])
        assert visible_text(comment) == "Body"


def test_the_database_keeps_every_row_through_the_migrations(folder, url, tmp_path):
    recording = Recording(folder)
    recording.restore_database(tmp_path, url)
    recorded, engine = recording.load("database.json"), new_engine(database_url(url, tmp_path))
    with engine.begin() as db:
        migrate(db)
        rows = {name: db.execute(sa.select(table)).mappings().all() for name, table in metadata.tables.items()}
    engine.dispose()

    assert [(row["review_id"], row["model"], row["state"]) for row in rows["findings"]] == [
        (1, "fake-model", "open")
    ] * 2
    assert [row["findings"] for row in rows.pop("daily_totals")] == [2]
    assert all(row["is_gone"] for row in rows["workers"])
    for name in rows.keys() & recorded.keys() - ({"workers"} if url else set()):  # Not restored on Postgres.
        assert len(rows[name]) == len(recorded[name]), name
        assert all(old.keys() <= set(new) for old, new in zip(recorded[name], rows[name], strict=True)), name
    for (table, column), place in JSON_COLUMNS.items():
        assert rows[table]
        for old, new in zip(recorded[table], rows[table], strict=True):
            if old[column]:
                loaded = msgspec.json.decode(new[column], type=STORED_TYPES[place], dec_hook=decode_reason)
                assert_holds(loaded, json.loads(old[column]["utf-8"]))


def test_commands_neither_read_nor_migrate_the_tables_of_an_older_service(folder, url, tmp_path):
    Recording(folder).restore_database(tmp_path / "data", url)
    env = {"NITLESS_STORAGE_KEY": STORAGE_KEY} | ({"NITLESS_DATABASE_URL": url} if url else {})
    for arguments in (["signing-key"], ["explain", "https://github.com/acme/api/pull/1"]):
        result = nitless(*arguments, env=env)
        assert (result.returncode, "upgrade and restart the service" in result.stderr) == (2, True)


async def test_a_dismissal_lifts_the_block_of_an_earlier_review(folder, github, work, model, start):
    repo = Recording(folder, github.url).restore_forge(github, work, model.key)
    assert await (await start(repo.pulls()[0], fail_on="high")).refresh() is None  # Its last push has no review.
    repo.push("stats", force=True, revision="stats~")
    repo.push("other", revision="stats~")
    pull = repo.pulls()[0]
    details = status(pull).partition("<details>")[2]
    assert [check.state for check in pull.checks()] == ["failure"]
    pull.reply(ours(pull)[0], "/nitless:dismiss")

    assert await (await start(pull, fail_on="high", checks=("make",))).refresh() is None
    pull.update(base="other")
    assert await (await start(pull, fail_on="high")).refresh() is None
    pull.update(base="main")
    assert await (await start(pull, fail_on="high")).refresh() == "passed"

    assert (counts(pull), [check.state for check in pull.checks()], model.requests) == ((1, 0, 1), ["success"], [])
    assert status(pull).endswith(details)


def test_a_killed_service_goes_on_after_the_upgrade(folder, url, tmp_path, github, work, model, agent, serve, slack):
    recording = Recording(folder, github.url)
    recording.restore_database(tmp_path / "data", url)
    recording.restore_chat(slack)
    repo = recording.restore_forge(github, work, model.key)
    reviewed, interrupted = repo.pulls()
    issue = HostedTopic(repo, github.api("maintainer", "GET", f"{repo.path}/issues/2"))
    thread, old_comments = slack.posts()[0], [comment.id for comment in ours(reviewed)]
    one_line_down = findings(*(found | {"line": found["line"] + 1} for found in (DIVISION, INDEX)))
    agent.will("Noted.", shell("cat NOTES"), propose(), "Opened.")
    for_agent = agent._answer

    def answer(seen):
        if not seen.text.startswith("You review"):
            return for_agent(seen)
        return one_line_down if "import math" in seen.text else FINDS_THE_BUG

    model.always(answer)

    service = serve(github, database_url=url, **settings_for(slack))

    # The queued review runs with the stored key and overrides, and repeats no finding.
    service.reaches(reviewed, "complete", "complete")
    assert [comment.id for comment in ours(reviewed)] == old_comments
    assert (counts(reviewed), len(reviewed.comments())) == ((2, 0, 0), 1)
    assert [check.state for check in reviewed.checks()] == ["failure"]
    assert "Amounts are in cents." in next(seen.text for seen in model.requests if "import math" in seen.text)
    first = service.reviews(reviewed)[0]
    assert [found.title for found in service.read(reviews.report_of, first.id).findings] == [
        DIVISION["title"],
        INDEX["title"],
    ]
    assert [attempt.charged for attempt in service.read(spend.attempts_of, first.key)] == [0.25]

    service.reaches(interrupted, "complete")
    assert len(interrupted.inline()) == 1

    # The interrupted turn and the queued one go on, with the transcript and the work that was never pushed.
    ends(service, issue, 3)
    assert [entry.outcome for entry in log_of(service, issue, TurnEnded)] == ["done"] * 3
    assert "fix the division" in agent.requests[-1].text
    assert "It no longer divides by zero." in agent.requests[-1].text
    tree = fetched(repo, repo.pulls()[-1].branch).path
    assert ((tree / "app.py").read_text(), (tree / "NOTES").read_text()) == (FIXED, "Shares may be zero.\n")
    assert len(said(issue)) == 3

    slack.shows("Done", thread, 3)
    assert slack.posts() == [thread]
    assert slack.texts(thread).count("It no longer divides by zero.") == 1
    agent.will("Still here.")
    slack.say("maintainer", "are you there?", thread)
    slack.shows("Still here.", thread)
