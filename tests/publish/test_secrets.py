import base64
import json
import re
import zlib

import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import (
    BestAvailableEncryption,
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
    pkcs12,
)

from tests.command import nitless, review_json
from tests.fakes.model import calls, finding, findings
from tests.made_up_secrets import aws_key_id, github_token, key_lines, letters, private_key
from tests.pull_stories import counts, open_pull, ours, push, status

TOKEN, WEAK = github_token(), "tulip42"
CLIENT = f'import os\n\nTOKEN = "{TOKEN}"\n'


def everything_posted(pr):
    bodies = [comment.body for comment in (*pr.comments(), *pr.inline())]
    payloads = re.findall(r"nitless:\d+:[a-z-]+:([A-Za-z0-9+/=]+):", "\n".join(bodies))
    return "\n".join([*bodies, *(zlib.decompress(base64.b64decode(each)).decode() for each in payloads)])


def secrets_in(work, files, base=None):
    work.commit({"a.py": "a = 1\n"} | (base or {})), work.commit(files)
    report = review_json("--base", "HEAD~1", "--head", "HEAD", cwd=work.path)
    return [found for found in report["findings"] if found["source"] == "secret"]


async def test_a_secret_is_posted_once_never_shown_and_closes_with_a_word_on_rotation(site, work, model, post):
    pr = open_pull(site, work)
    push(pr, {"client.py": CLIENT, ".env": f"PORT=80\nDB_PASSWORD={WEAK}\n"})
    said = finding("client.py", 3, 'TOKEN = "[secret]"', title="Hard-coded token", failure_scenario=f"{TOKEN} leaks.")
    other = finding(
        "client.py", 3, f'TOKEN = "{TOKEN}"', title="The name is misspelt", failure_scenario=f"See {TOKEN}."
    )
    model.will(findings(said, other, summary=f"Adds {TOKEN}."))
    report = await post(pr)
    assert sorted((found.place, found.source) for found in report.findings) == [
        (".env:2", "secret"),
        ("client.py:3", "model"),
        ("client.py:3", "secret"),
    ]
    assert "DB_PASSWORD=[secret]" in model.requests[0].text

    model.will(findings(said, other))
    push(pr, {"client.py": f"# The client.\n{CLIENT}", ".env": f"A=1\nPORT=80\nDB_PASSWORD={WEAK}\n"})
    await post(pr)
    assert (counts(pr), len(ours(pr))) == ((3, 0, 0), 3)

    model.always(findings())
    push(pr, {"client.py": 'import os\n\nTOKEN = os.environ["TOKEN"]\n', ".env": None})
    report = await post(pr)
    assert [found.source for found in report.fixed].count("secret") == 2
    assert "must still be rotated" in status(pr)
    assert sum("must still be rotated" in comment.body for comment in ours(pr)) == 2
    seen = "\n".join([everything_posted(pr), repr(report), *(request.text for request in model.requests)])
    assert TOKEN not in seen and WEAK not in seen


def key_store(key):
    return pkcs12.serialize_key_and_certificates(b"name", key, None, None, BestAvailableEncryption(b"password"))


def test_a_binary_file_is_reported_only_if_it_adds_a_private_key(work):
    key = ec.derive_private_key(7, ec.SECP256R1())
    moved = key_store(key)
    files = {
        "server.key": key.private_bytes(Encoding.DER, PrivateFormat.PKCS8, NoEncryption()),
        "public.key": key.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo),
        **{path: key_store(key) for path in ("release.p12", "app/debug.keystore", "tests/client.p12")},
        "old.pfx": None,
        "new.pfx": moved,
    }

    assert sorted(found["file"] for found in secrets_in(work, files, {"old.pfx": moved})) == [
        "release.p12",
        "server.key",
    ]


async def test_a_key_store_fails_the_check_until_it_is_removed(site, work, model, post):
    pr = open_pull(site, work)
    model.always(findings())
    push(pr, {"release.p12": key_store(ec.derive_private_key(7, ec.SECP256R1()))})
    for _ in range(2):
        await post(pr, fail_on="high")
    assert (counts(pr), pr.checks()[-1].state) == ((1, 0, 0), "failure")

    push(pr, {"release.p12": None})
    await post(pr, fail_on="high")

    assert (counts(pr), pr.checks()[-1].state) == ((0, 1, 0), "success")


def test_a_look_up_shows_no_private_key_whatever_its_file_is_named(work, model):
    work.commit({"notes.txt": private_key(), "a.py": "a = 1\n"}), work.commit({"a.py": "a = 2\n"})
    model.will(calls("read_file", path="notes.txt", start_line=3, end_line=8), findings())
    review_json("--base", "HEAD~1", "--head", "HEAD", cwd=work.path, env=model.env())
    assert "[secret]" in model.requests[-1].text
    assert not any(line in model.requests[-1].text for line in key_lines())


def test_committed_secrets_are_found_with_no_model(work):
    files = {
        "id_rsa": private_key(),
        "deploy_key": private_key().replace("A", "B").replace("PRIVBTE", "PRIVATE"),
        "config/secrets.yml": f"live:\n  db_password: {WEAK}\n  secret_key_base: {letters(20)}\n",
        "aws.py": f'KEY_ID = "{aws_key_id()}"\n',
        "db.py": f'URL = "postgres://app:{letters(12)}@db.corp.io/shop"\n\napi_key = "{letters(32)}"\n',
        "tests/test_client.py": CLIENT,
    }
    found = secrets_in(work, files)
    places = ["aws.py:1", "config/secrets.yml:2", "db.py:1", "db.py:3", "deploy_key:1", "id_rsa:1"]
    assert sorted(f"{each['file']}:{each['line']}" for each in found) == [*places, "tests/test_client.py:3"]
    assert not any(value in str(found) for value in (TOKEN, WEAK, aws_key_id(), letters(12), letters(32), *key_lines()))


def test_a_key_in_a_notebooks_cell_is_found(work):
    cell = {"cell_type": "code", "source": [f'api_key = "{letters(32)}"\n']}
    [found] = secrets_in(work, {"load.ipynb": json.dumps({"cells": [cell]}, indent=1)})
    assert letters(32) not in str(found)


def test_fixtures_placeholders_and_moved_secrets_are_no_findings(work):
    files = {
        "tests/fixtures/server.key": private_key(),
        "tests/test_login.py": f'password = "{letters(16)}"\n',
        ".env": "PORT=3000\nAPI_KEY=your-key-here\nDB_PASSWORD=postgres\nTOKEN=${TOKEN}\n",
        ".env.example": "API_KEY=changeme\n",
        "ca.pem": private_key().replace("OPENSSH PRIVATE KEY", "CERTIFICATE"),
        "README.md": f"Set it to ghp_{'x' * 36}.\n",
        "client.py": CLIENT.replace("TOKEN", "GITHUB_TOKEN"),
    }
    assert secrets_in(work, files, base={"client.py": CLIENT}) == []


@pytest.mark.parametrize("path", [".env", "settings.py"])
def test_a_fingerprint_tells_nothing_of_the_value(work, path):
    line = 'DB_PASSWORD="{}"\n'
    [one] = secrets_in(work, {path: line.format(letters(14, 1) + "4a7b")})
    [other] = secrets_in(work, {path: line.format(letters(14, 2) + "4a7b")})
    assert one["fingerprint"] == other["fingerprint"]


def test_the_preview_shows_what_the_model_would_see(work):
    work.commit({"a.py": "a = 1\n"}), work.commit({"client.py": CLIENT})
    shown = nitless("context", "--base", "HEAD~1", cwd=work.path).stdout
    assert 'TOKEN = "[secret]"' in shown and TOKEN not in shown
