"""Files are masked whole, and what is secret in one place is masked in all."""

import base64
import json
from urllib.parse import quote_plus

import pytest

from nitless.analysis.findings.secrets import committed_secrets
from nitless.core.ignore import withheld
from nitless.git.hidden_lines import HiddenLines
from tests.fakes.model import calls, finding, findings
from tests.made_up_secrets import letters
from tests.pull_stories import push

VALUE = letters(18)
BLOCK = "password: |\n" + "".join(f"  canary {number}\n" for number in range(3000))


async def test_no_excerpt_shows_a_secret_and_a_masked_command_leaves_its_file_unread(github, work, model, post):
    work.commit(
        {
            "app.yml": BLOCK,
            "login.py": "a = 1\n",
            "flowers.py": "red = 'tulip_9'\n",
            ".env": f"LICENCE={VALUE}\n",
            "old.py": f"seed = '{VALUE}'\n",
        }
    )
    repo = github.create_repo(work)
    work.git("switch", "--quiet", "--create", "topic")
    work.commit({"login.py": "password = 'tulip_9'\n"})
    work.commit({"app.yml": BLOCK.replace("canary 2000", "canary again"), "new.py": f"start('{VALUE}')\n"})
    pr = repo.open_pull()
    about_block = finding("app.yml", 2002, "canary again", title="The value is wrong")
    model.will(calls("search", text="seed"), findings(finding("new.py", 1, "start('[secret]')"), about_block))
    report = await post(pr)
    sent = "\n".join(request.text for request in model.requests)
    assert "seed = '[secret]'" in sent and "2002+   [secret]" in sent
    assert "tulip_9" not in sent  # Too short to be masked elsewhere, so it must not be searched for.
    assert {found.quote for found in report.findings} == {"start('[secret]')", "[secret]"}
    assert VALUE not in sent + repr(report) and "canary 200" not in sent and report.status == "complete"

    model.always(findings())
    for files in ({"ci.env": "A=b upload keys\n"}, {"other.py": "a = 1\n"}):
        push(pr, files)
        assert [file.path for file in (await post(pr)).files if file.state == "failed"] == ["ci.env"]


def test_printed_lines_of_hidden_files_are_withheld_without_their_name(work):
    files = {"private/people.csv": "\ufeffAnn,Leeds,42\r\n  Bo,York,7", ".env": 'PIN=4711\nCITY="New Leeds"\n'}
    hidden = HiddenLines(work.repo, [work.commit(files | {"a.py": "shown = 1\n"})], withheld(["private/"]))
    rows = {
        "": "Ann,Leeds,42",
        "2031-01-02T03:04:05.6Z ": "4711",
        "     2\t  ": "Bo,York,7",
        "E   +": "PIN=4711",
        "log: ": '"New Leeds"',
    }
    printed = "".join(f"{start}{line}\n" for start, line in rows.items()) + "shown = 1"
    assert hidden.withhold(printed) == "".join(f"{start}[withheld]\n" for start in rows) + "shown = 1"


PEOPLE = "".join(f'Ann "{number}" of Leeds, who lives in a house with a long name,é\n' for number in range(3)).encode()
KEY_STORE = bytes(range(256))


@pytest.mark.parametrize(
    "encoded",
    [
        base64.b64encode(PEOPLE).decode(),
        base64.urlsafe_b64encode(b"extra\n" + PEOPLE).decode().rstrip("="),
        base64.encodebytes(PEOPLE).decode().strip().replace("\n", "\n2031-01-02T03:04:05.6Z "),
        base64.encodebytes(KEY_STORE).decode().strip(),
        base64.b64encode(b"admin:New Leeds").decode(),
        PEOPLE.hex(),
        PEOPLE.hex("\n", -30),
        json.dumps(PEOPLE.decode()),
        json.dumps(base64.encodebytes(PEOPLE).decode()),
        repr(PEOPLE.decode()),
        quote_plus(PEOPLE),
    ],
    ids=range(11),
)
def test_an_encoded_copy_of_a_hidden_file_is_withheld(work, encoded):
    files = {"private/people.csv": PEOPLE, "app.p12": KEY_STORE, ".env": 'CITY="New Leeds"\n'}
    hidden = HiddenLines(work.repo, [commit := work.commit(files)], withheld(["private/"]))
    other = f"at {commit}: {base64.b64encode(b'an ordinary text').decode()} 'New' isn't \"a\\nb\" a%20b"

    assert hidden.withhold(f"data={encoded} and\n{other}") == f"data=[withheld] and\n{other}"


def test_a_copy_of_a_visible_value_and_an_encoded_placeholder_are_no_findings(work):
    first, second = (f"{letters(20, seed)}1a2" for seed in (1, 2))
    before = {"a.cfg": f'secret = "{first}"\n', ".env": f"A={second}\n"}
    values = {"b.cfg": first, "c.cfg": second, "d.cfg": "c2hvcDItY2xpZW50LXNlY3JldAo="}
    change = work.change(before, {path: f'secret = "{value}"\n' for path, value in values.items()})
    assert [found.file for found in committed_secrets(work.repo, change)] == ["c.cfg"]
