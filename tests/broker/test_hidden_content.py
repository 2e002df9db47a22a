"""The answers of GitHub's API, less the hidden files. Git and a real Gitea are in tests/agent/test_hidden_files.py."""

import base64
import gzip
import hashlib
import io
import json
import zipfile

import pytest

from nitless.broker.exchange import RequestRefused
from nitless.broker.git_fetch import plain_request
from nitless.broker.hidden_content import HiddenFiles
from nitless.broker.server import Broker
from nitless.core.errors import GitError
from nitless.core.ignore import withheld
from nitless.core.pulls import ApiAccess, RepoRef
from nitless.git.fetched_pack import remove_hidden
from tests.broker.routes import new_route
from tests.broker.test_forge_route import json_reply
from tests.sandboxes import Listener

TOKEN = "ghp_" + hashlib.sha256(b"token").hexdigest()[:36]


@pytest.fixture
async def read(serve, http, work):
    """Makes a request that the forge answers with `body`. The forge has no page for CI jobs."""
    tip = work.commit({"private/a.csv": "canary,Leeds\n"})
    hidden = HiddenFiles(work.repo, [tip], withheld(["private/"]), lambda _: True)

    async def authorize(_):
        return None

    async def read(path, body, accept="*/*", sent=None):
        forge.heard.clear()
        forge.first_reply = json_reply("", 404) if path.endswith("logs") else None
        forge.reply = json_reply("") + (body if isinstance(body, bytes) else json.dumps(body).encode())
        url = path if sent else f"/forge/api/repos/acme/app/{path}"
        headers = {"Range": "bytes=3-", "Accept": accept}
        answer = await client.request("POST" if sent else "GET", url, headers=headers, content=sent)
        assert not any(word in "".join(forge.heard) for word in ("bytes=", ".raw", ".html"))
        return answer

    async with Listener() as forge:
        access = ApiAccess(forge.url, f"{forge.url}/graphql", None)
        client = await serve(Broker(forge=new_route(RepoRef(forge.url, "acme/app"), access, authorize, http, hidden)))
        yield read


def file_json(path, text, stored=None):
    blob = (stored or text).encode()
    sha = hashlib.sha1(b"blob %d\0%s" % (len(blob), blob)).hexdigest()
    return {"path": path, "sha": sha, "encoding": "base64", "content": base64.b64encode(text.encode()).decode()}


async def test_logs_and_comments_come_without_the_lines_of_hidden_files(read):
    with zipfile.ZipFile(zipped := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("test/1_run.txt", "canary,Leeds\nFAILED")

    log = await read("actions/jobs/1/logs", b"2031-01-02T03:04:05Z canary,Leeds\nFAILED test_a")
    comments = await read("pulls/1/comments", [{"body": "See\n> canary,Leeds"}])
    logs, broken = [await read("actions/runs/1/logs", body) for body in (zipped.getvalue(), b"PK\3\4\0")]

    assert log.text == "2031-01-02T03:04:05Z [withheld]\nFAILED test_a"
    assert (comments.json(), broken.status_code) == ([{"body": "See\n> [withheld]"}], 403)
    assert zipfile.ZipFile(io.BytesIO(logs.content)).read("test/1_run.txt") == b"[withheld]\nFAILED"


async def test_a_hunk_in_json_passes_only_beside_paths_that_are_not_hidden(read):
    shown = [{"filename": "a.py", "patch": "+a"}, {"path": "a.py", "diff_hunk": "+a"}, {"new_path": "a", "diff": "+a"}]
    names = [{}, {"filename": "private/b"}, {"filename": "b", "previous_filename": ".env"}, {"old_path": "a.key"}]
    hidden = [each | {field: "+b"} for each in names for field in ("patch", "diff_hunk", "diff")]

    answer = await read("pulls/2/files", [*shown, *hidden])

    assert answer.json()[:3] == shown and "+b" not in answer.text


async def test_a_diff_keeps_only_the_files_that_are_not_hidden(read, work):
    old = "".join(f"secret {number}\n" for number in range(20))
    work.commit({"private/moved": old, "private/copied": old.upper(), "private/gone": "secret\n"})
    added = dict.fromkeys(("private/a b/é", 'q"/.env', "a b/.env"), "secret\n") | {"z z.py": "shown\n"}
    work.commit(added | {"private/moved": None, "private/gone": None, "m": old + "a", "c": old.upper() + "a"})
    patch = work.git("format-patch", "-2", "--stdout", "--find-copies-harder")

    answer = await read("pulls/2", patch.encode(), "application/vnd.github.v3.patch")

    assert "copy from" in patch and "rename from" in patch
    assert "secret" not in answer.text.lower() and "+shown" in answer.text and "[PATCH 2/2]" in answer.text


async def test_a_file_that_shares_a_line_with_a_hidden_one_passes_but_a_comment_that_encodes_it_does_not(read):
    file = file_json("b.csv", "canary,Leeds\nBo,York\n")
    assert (await read("contents/b.csv", file)).json() == file
    assert (await read("pulls/1/comments", [{"body": file["content"]}])).json() == [{"body": "[withheld]"}]


async def test_a_file_passes_masked_unless_it_is_hidden_or_a_link_to_another(read):
    raw, html = "application/vnd.github.raw+json", "application/vnd.github.html"
    plain = await read("contents/ci.py", file_json("ci.py", f'A = "{TOKEN}"'))
    as_raw = await read("contents/a.py", file_json("a.py", "shown"), raw)
    links = [file_json("link", "secret", stored=".env"), file_json(".env", "secret")]

    assert (base64.b64decode(plain.json()["content"]), as_raw.text) == (b'A = "[secret]"', "shown")
    assert [(await read("contents/link", link, html)).json()["content"] for link in links] == [None, None]
    assert [(await read("readme", link, raw)).status_code for link in links] == [403, 403]


@pytest.mark.parametrize(
    "selection",
    [
        'object(expression: "other:.env") { ... on Blob { text } }',
        "pullRequest(number: 2) { reviews { nodes { comments { nodes { diffHunk } } } } }",
    ],
)
async def test_graphql_gives_no_file_and_says_what_does(read, selection):
    query = json.dumps({"query": f'{{ repository(owner: "acme", name: "app") {{ {selection} }} }}'})
    answer = await read("/forge/api/graphql", {"data": "secret"}, sent=query)
    assert (answer.status_code, "contents/PATH" in answer.text) == (403, True)


async def test_a_pack_that_cannot_be_checked_does_not_pass(read):
    url, want = "/forge/git/acme/app.git/git-upload-pack", b"0032want %s\n0000" % (b"a" * 40)
    no_bands = await read(url, b"0008NAK\nPACK secret", sent=want)
    corrupt = await read(url, b"0008NAK\n0010\1PACK\0secret0000", sent=want)
    assert (no_bands.status_code, corrupt.text[4:16]) == (502, "ERR nitless:")
    assert "secret" not in no_bands.text + corrupt.text


def test_a_long_request_is_unzipped_and_asks_for_a_whole_pack():
    request = b"0011command=fetch0001000dthin-pack000dofs-delta0000"
    assert plain_request(gzip.compress(request), "gzip") == request.replace(b"000dthin-pack", b"")
    with pytest.raises(RequestRefused, match="too much"):
        plain_request(gzip.compress(bytes(9 * 2**20)), "gzip")


def filter_pack(work, folder, objects, tips):
    folder.mkdir()
    (pack := folder / "pack").write_bytes(
        work.repo.run("pack-objects", "--stdout", stdin="\n".join([*objects, ""]).encode())
    )
    return remove_hidden(pack, tips, work.repo, withheld(["private/"]), lambda _: False)


def test_a_blob_stays_only_if_a_commit_in_the_pack_shows_it(work, tmp_path):
    head = work.commit({"a/.env": "both\n", "b/.env.example": "both\n", "private/a": "secret\n"})
    listing = work.git("rev-list", "--objects", "--no-object-names", head).split()
    only_on_the_host = work.commit({"copy": "secret\n"})

    stubs = filter_pack(work, tmp_path / "fetch", listing, [head, only_on_the_host])

    assert (stubs.blobs, stubs.paths) == ({work.git("rev-parse", "HEAD:private/a")}, {"a/.env", "private/a"})


def test_trees_that_nest_into_too_many_files_are_refused(work, tmp_path, monkeypatch):
    monkeypatch.setattr("nitless.git.fetched_pack.MAX_ENTRIES", 1000)
    repo, tree = work.repo, work.git("rev-parse", work.commit({"a": "a"}) + "^{tree}")
    for _ in range(40):
        tree = repo.run("mktree", stdin=f"040000 tree {tree}\ta\n040000 tree {tree}\tb\n".encode()).decode().strip()
    head = repo.run("-c", "user.name=a", "-c", "user.email=a@b", "commit-tree", "-m", "A", tree).decode().strip()

    with pytest.raises(GitError, match="too much"):
        filter_pack(work, tmp_path / "fetch", [head], [head])
