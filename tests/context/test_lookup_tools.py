import json
import tempfile

import pytest

from nitless.config.settings import Settings
from nitless.context import lookup_tools
from nitless.context.lookup_tools import LookupTools
from nitless.core.change import Description, Revisions
from nitless.core.ignore import IgnoreRules
from nitless.git import search
from nitless.git.diff import read_change
from nitless.llm.messages import ToolCall

CART = "class Cart:\n    def total(self):\n        return 1\n\n\nclass Bill:\n    def total(self):\n        return 2\n"
MOVED = "".join(f"line_{number} = {number}\n" for number in range(20))
PRIVATE = "".join(f"canary_{number} = {number}\n" for number in range(20))
BEFORE = {
    "shop/cart.py": CART,
    "shop/old_name.py": MOVED,
    "shop/gone.py": "gone = 1\n",
    "shop/empty.py": "",
    "shop/windows.txt": "first\r\nlast",
    "shop/settings.py": 'password = "Zk8vQ2mX7pLw4Rt9"\n',
    "shop/was_public.py": PRIVATE,
    "private/notes.py": "canary = 1\n",
    "slow.txt": "a" * 60 + "!\n",
    ".env": "KEY=canary\n",
    "config/secrets.yml": "key: canary\n",
}
AFTER = {
    "shop/old_name.py": None,
    "shop/new_name.py": MOVED.replace("line_3 = 3", "line_3 = 4"),
    "shop/gone.py": None,
    "shop/added.py": "added = [1, 2]\n",
    "shop/was_public.py": None,
    "private/now_private.py": PRIVATE,
    "private/notes.py": "canary = 2\n",
    ".env": "KEY=canary2\n",
}


@pytest.fixture
def tools(work):
    base, head = work.commit(BEFORE), work.commit(AFTER)
    settings = Settings(ignore=("private/",))
    change = read_change(work.repo, Revisions(base, head, base), Description(), IgnoreRules(settings.ignore))
    return LookupTools(work.repo, head, settings, change.files)


def ask(tools, tool, **arguments):
    return tools.run(ToolCall("1", tool, json.dumps(arguments)))


def test_old_versions_folders_patterns_and_definitions(tools):
    assert "4 line_3 = 3" in ask(tools, "read_old_file", path="shop/new_name.py", start_line=4, end_line=4)
    assert "1 gone = 1" in ask(tools, "read_old_file", path="shop/gone.py")
    assert "class Cart" in ask(tools, "read_old_file", path="shop/cart.py")
    assert ask(tools, "read_old_file", path="shop/added.py") == "The change adds this file."

    assert ask(tools, "list_folder", folder=".") == "shop/ (6 files)\nslow.txt"
    assert "cart.py" in ask(tools, "list_folder", folder="./shop/").split("\n")

    assert (
        ask(tools, "search", text="^last$|^first$", regex=True) == "shop/windows.txt:1: first\nshop/windows.txt:2: last"
    )
    assert "shop/added.py:1:" in ask(tools, "search", text="[1, 2]")
    assert "6 class Bill:" in ask(tools, "search", text="return 2", folder="shop/cart.py")

    bill = ask(tools, "find_definition", name="Bill.total")
    assert "return 2" in bill and "return 1" not in bill


def test_no_tool_shows_an_ignored_file_or_a_secret(tools):
    paths = (".env", "private/notes.py", "private/now_private.py", "shop/was_public.py", "config/secrets.yml")
    results = [ask(tools, tool, path=path) for tool in ("read_file", "read_old_file") for path in paths]
    results += [ask(tools, "search", text="can.ry", regex=True), ask(tools, "list_folder", folder="private")]
    assert not [result for result in results if "canary" in result or "notes" in result]

    assert "shop/settings.py:1" in ask(tools, "search", text="password")
    assert ask(tools, "search", text="Zk8vQ2") == ask(tools, "search", text='= "Zk[0-9]', regex=True)
    assert ask(tools, "search", text="Zk8vQ2") == "Nothing was found."


def test_a_match_inside_a_secret_is_not_counted_among_the_lines_left_out(tools, monkeypatch):
    monkeypatch.setattr(lookup_tools, "_MAX_HITS", 0)
    assert "left out" in ask(tools, "search", text="password")
    assert ask(tools, "search", text='= "Zk[0-9]', regex=True) == "Nothing was found."


def test_a_read_that_is_cut_says_where_to_go_on(tools, monkeypatch):
    monkeypatch.setattr(lookup_tools, "_MAX_LINES", 3)
    assert ask(tools, "read_file", path="shop/cart.py", start_line=2).endswith("Ask again from line 5.")
    assert "Ask again" not in ask(tools, "read_file", path="shop/cart.py", start_line=2, end_line=4)


def test_a_bad_or_endless_pattern_is_an_answer_and_the_next_search_works(tools):
    for pattern in ("(unclosed", r"^(a+)+\1$", "two\nlines"):
        assert ask(tools, "search", text=pattern, regex=True).startswith("The search failed")
    assert "slow.txt:1" in ask(tools, "search", text="a!")


def test_past_the_size_limit_a_folder_is_still_searched_and_nothing_is_left_on_disk(tools, monkeypatch, tmp_path):
    monkeypatch.setattr(search, "_FIRST_GROUP_BYTES", 20)
    monkeypatch.setattr(search, "_KEPT_GROUPS", 1)
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))

    assert "were not searched" in ask(tools, "search", text="a!")
    assert "slow.txt:1" in ask(tools, "search", text="a!", folder="slow.txt")
    tools.close()
    assert not list(scratch.iterdir())
