"""Put back the database, forge and chat that a released version left behind."""

import base64
import hmac
import json
import re
import sqlite3
import subprocess
import time
from contextlib import closing

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from dbos import DBOS

from nitless.core.pulls import PullRef, RepoRef
from nitless.store.database import database_url, new_engine
from tests.fakes.chat.server import Posted
from tests.fakes.github.state import Branch, Comment, Review, Topic, new_id
from tests.sites import HostedRepo

STORAGE_KEY = "canary-storage-key-of-a-released-version"
REPO = "maintainer/demo1"
SAMPLE_PULL = PullRef(RepoRef("https://forge.example", "Acme/Tool"), 1)
MARKER = re.compile(r"(nitless:1:[a-z-]+:[A-Za-z0-9+/=]+):([0-9a-f]+)")


def settings_for(slack):
    """The model key is left out: it is a stored secret."""
    users = slack.users("author", "maintainer")
    model = {"api_key": "", "input_price": 1, "output_price": 1, "self_review": False}
    return slack.settings() | model | {"slack_users": users, "storage_key": STORAGE_KEY}


class Recording:
    """One release's files. The forge's port differs in each run and records expire, so loading adjusts both."""

    def __init__(self, folder, url=None):
        self.folder = folder
        self.recorded_url = json.loads((folder / "forge.json").read_text())["url"]
        self.url = url or self.recorded_url
        self.recorded_at = self.load("database.json")["recorded_at"]
        self.age = time.time() - self.recorded_at - 60

    def load(self, name):
        return json.loads((self.folder / name).read_text().replace(self.recorded_url, self.url))

    def restore_database(self, data_folder, postgres_url=None):
        tables = self.load("database.json")
        del tables["recorded_at"]
        schema = tables.pop("schema")
        if postgres_url:
            self._restore_postgres(postgres_url, tables)
            return
        data_folder.mkdir(exist_ok=True)
        with closing(sqlite3.connect(data_folder / "nitless.db")) as db, db:
            db.executescript(";".join(schema))
            for name, rows in tables.items():
                for row in rows:
                    columns, places = ", ".join(f'"{key}"' for key in row), ", ".join("?" * len(row))
                    db.execute(f'INSERT INTO "{name}" ({columns}) VALUES ({places})', [*map(self._cell, row.values())])

    def restore_forge(self, github, work, key):
        github.new_repo(REPO.partition("/")[2], private=True)
        repo, forge = github.hub.find(REPO), self.load("forge.json")
        commits = (self.folder / "repository.fast-export").read_bytes()
        for folder in (repo.folder, work.path):
            subprocess.run(["git", "fast-import", "--quiet"], cwd=folder, input=commits, check=True)
        work.git("reset", "--quiet", "--hard")
        repo.checks = forge["checks"]
        for topic in forge["topics"]:
            for each in (topic, *topic["comments"], *topic["reviews"]):
                each["created"] += self.age
                each["body"] = self._signed_again(each["body"] or "", topic["number"], key)
            repo.topics[topic["number"]] = _topic(repo, topic)
        last_id = max(map(int, re.findall(r'"id": (3\d{9})\b', json.dumps(forge))))
        while new_id() <= last_id:
            pass
        return HostedRepo(github, REPO, work)

    def restore_chat(self, slack):
        slack.messages += [Posted(**message) for message in self.load("chat.json")]

    def _restore_postgres(self, url, tables):
        """The recording is from SQLite. Its rows go into the tables that the release's migrations make on Postgres."""
        DBOS.migrate(url)
        del tables["dbos_migrations"]
        tables["workers"] = []  # Or the next worker would wait half a minute to see that this one is dead.
        engine, made = new_engine(database_url(url, None)), sa.MetaData()
        with engine.begin() as db:
            config = Config(attributes={"connection": db})
            config.set_main_option("script_location", "nitless.store:migrations")
            for row in tables.pop("alembic_version"):
                command.upgrade(config, row["version_num"])
            for schema in (None, "dbos"):
                made.reflect(db, schema, only=lambda name, _: bool(tables.get(name)))
            for table in made.sorted_tables:
                rows = [{key: self._cell(value) for key, value in row.items()} for row in tables.get(table.name, ())]
                if rows:
                    db.execute(table.delete())
                    db.execute(table.insert(), rows)
                if (column := table.autoincrement_column) is not None:
                    sequence = sa.func.pg_get_serial_sequence(table.fullname, column.name)
                    db.execute(sa.select(sa.func.setval(sequence, sa.func.max(column))))
        engine.dispose()

    def _cell(self, value):
        if isinstance(value, dict):
            return value["utf-8"].encode() if "utf-8" in value else base64.b64decode(value["base64"])
        for per_second in (1, 1000):
            if isinstance(value, int | float) and abs(value / per_second - self.recorded_at) < 3600:
                return type(value)(value + self.age * per_second)
        return value

    def _signed_again(self, body, number, key):
        """A marker's signature covers the forge's address. One that the model key did not sign stays as it is."""

        def sign(url, text):
            derived = hmac.digest(key.encode(), b"nitless markers", "sha256")
            return hmac.digest(derived, f"{url}/{REPO}#{number}\n{text}".encode(), "sha256").hex()[:32]

        found = MARKER.search(body)
        if not found or found[2] != sign(self.recorded_url, found[1]):
            return body
        return body.replace(found[2], sign(self.url, found[1]))


def _topic(repo, recorded):
    fields = dict(recorded)
    reviews = {each["id"]: Review(**each) for each in fields.pop("reviews")}
    comments = [Comment(**each | {"review": reviews.get(each["review"])}) for each in fields.pop("comments")]
    if branch := fields.pop("branch"):
        fields |= {"head": Branch(repo, branch, repo.commit(branch)), "base": Branch(repo, "main", repo.commit("main"))}
    return Topic(repo=repo, reviews=[*reviews.values()], comments=comments, updated=fields["created"], **fields)
