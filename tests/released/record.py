"""Record what this version stores, for later versions to open.

Run it once at each release: `pytest tests/released/record.py`. Never record over an earlier release.
"""

import base64
import json
import sqlite3
import threading
import time
from contextlib import closing
from pathlib import Path
from typing import get_args

import msgspec
from msgspec import inspect

from nitless import __version__
from nitless.core.reason import decode_reason, encode_reason
from nitless.publish.markers import MarkerKind, Markers
from nitless.service.stored_env import store_variables
from nitless.store import overrides
from nitless.store.vault import Vault
from tests.fakes.model import Say, calls, findings
from tests.pull_stories import BASE, DIVISION, INDEX, LAST, MEAN, push, stats
from tests.released.restore import SAMPLE_PULL, STORAGE_KEY, settings_for
from tests.released.stored_types import STORED_TYPES
from tests.running_service import FINDS_THE_BUG, open_bug
from tests.sessions import decides, ends, fix_app, project, shell
from tests.sites import eventually

FOLDER = Path(__file__).with_name(__version__)


def test_record_a_service_in_the_middle_of_its_work(github, work, model, agent, serve, slack):
    repo = project(github, work, BASE)
    service = serve(github, **settings_for(slack), max_reviews=1)
    service.watch(repo)
    slack.connects()
    vault = Vault(STORAGE_KEY, service.data)
    service.write(store_variables, vault, {"NITLESS_API_KEY": model.key})
    service.write(overrides.put, repo.ref, "review_instructions", "Amounts are in cents.")
    service.write(overrides.put, overrides.EVERYWHERE, "fail_on", "high")
    model.cost = 0.25

    work.git("switch", "--quiet", "--create", "stats")
    work.commit({"stats.py": stats(MEAN, LAST)})
    agent.reviews.append(findings(DIVISION, INDEX))
    reviewed = repo.open_pull("stats")
    service.reaches(reviewed, "complete")

    issue = repo.open_issue()
    agent.will(fix_app(), shell("git diff --stat"), "It no longer divides by zero.")
    issue.comment("@nitless fix the division")
    ends(service, issue)
    slack.shows("Done", slack.shows(issue.url))

    never = threading.Event()
    agent.reviews.extend([calls("read_file", path="app.py"), Say(FINDS_THE_BUG.text, after=never)])
    interrupted = open_bug(repo)
    eventually(lambda: len(agent.review_requests) == 3)
    work.git("switch", "--quiet", "stats")
    push(reviewed, {"stats.py": stats(MEAN, LAST, top="import math\n")})
    service.reaches(reviewed, "complete", "queued")

    agent.will(shell("echo 'Shares may be zero.' > NOTES"), Say("Lost.", after=never))
    issue.comment("@nitless write a note")
    eventually(lambda: len(agent.requests) == 5)
    issue.comment("@nitless open a pull request")
    decides(service, issue, "prompt_queued", 3)
    slack.shows("open a pull request", slack.shows(issue.url))
    service.kill()

    assert service.states(interrupted) == ["running"]
    FOLDER.mkdir(exist_ok=True)
    stored = github.hub.find(repo.name)
    _write("database.json", {"recorded_at": time.time(), **_database(service.data / "nitless.db")})
    _write("forge.json", {"url": github.url, "checks": stored.checks, "topics": [*map(_topic, stored.topics.values())]})
    _write("chat.json", [vars(message) for message in slack.messages])
    (FOLDER / "repository.fast-export").write_text(stored.git("fast-export", "--all") + "\n")


def test_record_samples_of_every_stored_type():
    FOLDER.mkdir(exist_ok=True)
    samples = {}
    for place, kind in STORED_TYPES.items():
        values = [
            msgspec.convert(sample, kind, dec_hook=decode_reason)
            for sample in _samples(inspect.type_info(kind), "text")
        ]
        samples[place] = json.loads(msgspec.json.encode(values, enc_hook=encode_reason))
    _write("samples.json", samples)

    contents = {"status": samples["status marker"][0], "finding": samples["finding marker"][0]}
    comments = []
    for kind in get_args(MarkerKind):
        content = contents.get(kind, "a name")
        for html in (True, False):
            comment = Markers([STORAGE_KEY], SAMPLE_PULL, html=html).write(kind, content, "Body")
            comments.append({"kind": kind, "content": content, "comment": comment})
    _write("markers.json", comments)


def _samples(kind, name):
    """Enough JSON values to show every field, tag and choice of a type."""
    match kind:
        case inspect.Metadata():
            return _samples(kind.type, name)
        case inspect.StructType():
            fields = {field.encode_name: _samples(field.type, field.name) for field in kind.fields}
            count = max(map(len, fields.values()), default=1)
            rows = [{key: values[index % len(values)] for key, values in fields.items()} for index in range(count)]
            tag = {kind.tag_field: kind.tag} if kind.tag_field else {}
            return [list(row.values()) if kind.array_like else tag | row for row in rows]
        case inspect.UnionType():
            members = [member for member in kind.types if not isinstance(member, inspect.NoneType)]
            return [sample for member in members for sample in _samples(member, name)]
        case inspect.LiteralType():
            return list(kind.values)
        case inspect.EnumType():
            return [member.value for member in kind.cls]
        case inspect.CollectionType():
            return [[sample] for sample in _samples(kind.item_type, name)]
        case inspect.TupleType():
            return [[_samples(item, name)[0] for item in kind.item_types]]
        case inspect.DictType():
            return [{_samples(kind.key_type, "key")[0]: sample} for sample in _samples(kind.value_type, name)]
        case inspect.DateTimeType():
            return ["2027-01-02T03:04:05Z"]
    texts = dict.fromkeys((inspect.StrType, inspect.AnyType, inspect.CustomType), name)
    return [(texts | {inspect.BoolType: True, inspect.IntType: 7, inspect.FloatType: 0.5})[type(kind)]]


def _database(path):
    with closing(sqlite3.connect(path)) as db:
        db.row_factory = sqlite3.Row
        made = db.execute("SELECT type, name, sql FROM sqlite_master WHERE name NOT LIKE 'sqlite_%'").fetchall()
        tables = {"schema": [" ".join(each["sql"].split()) for each in made]}
        for name in (each["name"] for each in made if each["type"] == "table"):
            rows = db.execute(f'SELECT * FROM "{name}"').fetchall()
            tables[name] = [{key: _cell(value) for key, value in dict(row).items()} for row in rows]
        return tables


def _cell(value):
    if not isinstance(value, bytes):
        return value
    try:
        return {"utf-8": value.decode()}
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(value).decode()}


def _topic(topic):
    def fields(value, *names):
        return {name: getattr(value, name) for name in names}

    comments = [
        fields(each, "id", "author", "body", "created", "place") | {"review": each.review and each.review.id}
        for each in topic.comments
    ]
    reviews = [fields(each, "id", "author", "body", "created", "state", "commit") for each in topic.reviews]
    shown = fields(topic, "id", "number", "author", "title", "body", "created")
    return shown | {"branch": topic.head and topic.head.name, "comments": comments, "reviews": reviews}


def _write(name, value):
    """One item to a line."""

    def lines(items):
        if not isinstance(items, list) or not items:
            return json.dumps(items)
        return "[\n" + ",\n".join(map(json.dumps, items)) + "\n]"

    if isinstance(value, dict):
        text = "{\n" + ",\n".join(f"{json.dumps(key)}: {lines(items)}" for key, items in value.items()) + "\n}"
    else:
        text = lines(value)
    with (FOLDER / name).open("x") as file:
        file.write(text + "\n")
