import re

import pytest

from nitless.config.settings import Settings
from nitless.context.gather import gather_context
from nitless.context.layout.splitting import cost
from nitless.core.change import Description, Revisions
from nitless.core.ignore import IgnoreRules
from nitless.core.text import estimate_tokens
from nitless.git.diff import read_change
from tests.analysis.changes import context_of, edit, shown

SHOP = {
    "shop/prices.py": "def total_price(items):\n    return sum(items)\n",
    "shop/app.py": "from shop.prices import total_price\n\n\nclass App:\n    def run(self):\n"
    + "        step()\n" * 20
    + "        return total_price([1])\n",
}
NEW_BODY = edit(SHOP, "shop/prices.py", "sum(items)", "sum(items) / 100")
NEW_SIGNATURE = edit(SHOP, "shop/prices.py", "(items):", "(items, tax):")


def callers(number, folder="users"):
    return {f"{folder}/u{n}.py": "from shop.prices import total_price\n\n\n\n\ntotal_price(1)\n" for n in range(number)}


def size(part):
    return sum(map(cost, part.excerpts)) + sum(map(estimate_tokens, part.notes))


def test_a_hunk_in_a_large_file_has_real_numbers_and_its_short_definition_whole(work):
    lines = ["x = 0", "", "def f(a):", *(f"    a += {n}" for n in range(10)), "    return a", "", *["y = 1"] * 2000]
    files = {"a.py": "\n".join(lines)}

    text = shown(context_of(work, files, edit(files, "a.py", "a += 5\n", "a -= 5\n")), "diff")["a.py"]

    assert text.startswith("3  def f(a):\n4      a += 0\n")
    assert "8      a += 4\nold 9-     a += 5\n9+     a -= 5\n10      a += 6\n" in text
    assert text.endswith("14      return a")


def test_a_long_definition_is_trimmed_to_its_header_and_the_lines_near_the_edit(work):
    files = {"a.py": "class A:\n    def f(self):\n" + "".join(f"        step({n})\n" for n in range(900))}

    text = shown(context_of(work, files, edit(files, "a.py", "        step(200)\n", "")), "diff")["a.py"]

    assert text.startswith("1  class A:\n2      def f(self):\n…\n")
    assert "202          step(199)\nold 203-         step(200)\n203          step(201)" in text
    assert "step(100)" not in text


def test_renames_modes_links_and_skipped_files_are_stated(work):
    base = work.commit({"old.txt": "same\n" * 9, "run.sh": "a\n"})
    (work.path / "run.sh").chmod(0o755)
    (work.path / "link").symlink_to("/etc/passwd")
    head = work.commit({"old.txt": None, "new.txt": "same\n" * 9, "run.sh": "b\n", "uv.lock": "x\n"})
    change = read_change(work.repo, Revisions(base, head, base), Description(), IgnoreRules(()))

    (part,) = gather_context(work.repo, change, Settings(), 10_000).parts

    assert {e.path: e.why for e in part.excerpts} == {
        "run.sh": "modified, mode 100644 to 100755",
        "link": "added, symbolic link",
    }
    assert "new.txt (renamed from old.txt)" in part.notes[0]
    assert "uv.lock (lock file)" in part.notes[1]


def test_a_caller_is_shown_under_its_headers_and_listed_as_touched(work):
    context = context_of(work, SHOP, NEW_BODY)

    text = shown(context)["shop/app.py"]
    assert "4  class App:\n5      def run(self):\n…\n" in text
    assert text.endswith("26          return total_price([1])")
    (touched,) = context.touched
    assert (touched.name, touched.how, touched.use_count, touched.uses[0].line) == ("total_price", "body", 1, 26)


def test_a_use_under_an_alias_is_shown(work):
    files = SHOP | {"b.py": "from shop.prices import total_price as tally\n" + "\n" * 20 + "tally([2])\n"}

    assert "22  tally([2])" in shown(context_of(work, files, NEW_BODY))["b.py"]


def test_callees_overrides_fields_strings_and_tests_are_shown(work):
    files = {
        "store.py": "class Store:\n    def save_all(self):\n        self.dirty_keys = 0\n        emit('order.saved')\n",
        "disk.py": "class Disk(Store):\n    def save_all(self):\n        pass\n",
        "locks.py": "def take_lock(name):\n    return Lock(name)\n\n\ndef unrelated():\n    pass\n",
        "stats.py": "def report(store):\n    return len(store.dirty_keys)\n",
        "hooks.js": "on('order.saved', mail)\n",
        "tests/test_store.py": "def test_saving():\n    Store().save_all()\n",
        "other.py": "def other():\n    pass\n",
    }
    after = (
        "class Store:\n    def save_all(self):\n        self.dirty_keys = take_lock(1)\n        emit('order.stored')\n"
    )

    code = shown(context_of(work, files, {"store.py": after}))

    assert code.keys() == files.keys() - {"store.py", "other.py"}
    assert code["locks.py"] == "1  def take_lock(name):\n2      return Lock(name)"


def test_a_test_file_named_after_the_changed_file_is_shown(work):
    files = {
        "cart.py": "def _add():\n    return 1\n",
        "tests/test_cart.py": "import cart\n\ndef test_empty():\n    pass\n",
    }

    code = shown(context_of(work, files, edit(files, "cart.py", "1", "2")))

    assert "3  def test_empty():" in code["tests/test_cart.py"]


def test_a_language_with_no_parser_gets_name_search(work):
    files = {"lib.tcl": "proc start_server {} {}\n", "run.tcl": "start_server\n"}

    assert (
        shown(context_of(work, files, edit(files, "lib.tcl", "start_server", "boot")))["run.tcl"] == "1  start_server"
    )


def test_the_receiver_tells_apart_methods_with_one_common_name(work):
    strangers = {f"a/N{n}.java": "package a;\nclass N {\n  void f(Map m) { m.get(1); }\n}\n" for n in range(30)}
    files = strangers | {
        "a/Cache.java": "package a;\nclass Cache {\n  int get(int key) { return 1; }\n}\n",
        "z/App.java": "package z;\nimport a.Cache;\nclass App {\n  void f(Cache c) { c.get(1); }\n}\n",
    }

    context = context_of(work, files, edit(files, "a/Cache.java", "int key", "String key"), max_related_files=1)

    assert list(shown(context)) == ["z/App.java"]


def test_uses_are_spread_over_files_and_the_rest_are_counted(work):
    crowded = {"a.py": "from shop.prices import total_price\n" + ("total_price(1)\n" + "\n" * 9) * 100}

    context = context_of(work, SHOP | crowded | callers(5), NEW_SIGNATURE, tokens=700)

    assert callers(5).keys() <= shown(context).keys()
    left_out = 100 - shown(context)["a.py"].count("total_price(1)")
    assert context.parts[0].notes == (f"Likely uses that are not shown: {left_out} of `total_price`.",)
    assert size(context.parts[0]) <= 700


def test_the_budget_is_a_ceiling_and_not_a_target(work):
    context = context_of(work, SHOP | callers(200), NEW_BODY)

    assert size(context.parts[0]) < 1000


def test_related_files_and_docs_have_their_own_caps(work):
    docs = {f"docs/{n}.md": "See shop/prices.py.\n" for n in range(3)} | {"map.json": '["shop/prices.py"]\n'}
    files = SHOP | callers(9) | docs | {"README.md": "Call total_price.\n", "CHANGELOG.md": "shop/prices.py\n"}

    context = context_of(work, files, NEW_SIGNATURE, max_related_files=3, max_related_docs=2)

    assert len(shown(context)) == 3
    assert len(shown(context, "doc")) == 2
    assert shown(context, "doc").keys() <= docs.keys()
    assert shown(context, "priority_doc") == {"README.md": "1  Call total_price."}


def test_with_tracing_off_only_the_diff_and_priority_docs_are_shown(work):
    files = SHOP | {"docs/readme.md": "Hello\n"}
    settings = {"trace_related_files": False, "priority_docs": ("./docs/README.md",), "exclude_paths": ("docs",)}

    context = context_of(work, files, NEW_SIGNATURE, **settings)

    assert [(e.kind, e.path) for e in context.parts[0].excerpts] == [
        ("diff", "shop/prices.py"),
        ("priority_doc", "docs/readme.md"),
    ]


def test_related_files_cannot_take_the_floor_of_priority_docs_but_the_diff_can(work):
    files = SHOP | callers(40) | {"README.md": "A line of the manual.\n" * 500}

    crowded = context_of(work, files, NEW_SIGNATURE, tokens=1000).parts[0]
    full = context_of(work, {}, {"big.txt": "a line of the change\n" * 150}, tokens=1000).parts[0]

    (doc,) = (excerpt for excerpt in crowded.excerpts if excerpt.kind == "priority_doc")
    assert cost(doc) >= 90
    assert doc.text.endswith("The rest does not fit.")
    assert "150+ a line" in full.excerpts[0].text
    assert max(size(crowded), size(full)) <= 1000


def test_a_doc_is_in_the_prompt_in_full_once(work):
    text = "".join(f"Rule {n} on shop/prices.py\n" for n in range(30))
    after = {"README.md": text + "More\n", "AGENTS.md": text + "More\n", "NEW.md": text, **NEW_BODY}
    docs = ("README.md", "AGENTS.md", "NEW.md")

    before = SHOP | {"README.md": text, "AGENTS.md": text}
    context = context_of(work, before, after, shown_docs=["AGENTS.md"], priority_docs=docs)

    assert set(docs) <= shown(context, "diff").keys()
    assert list(shown(context, "priority_doc")) == ["README.md"]
    assert shown(context, "doc") == {}


def test_ignored_secret_excluded_and_linked_files_reach_no_model(work, tmp_path):
    (tmp_path / "outside").write_text("total_price(PRIVATE)\n")
    (work.path / "README.md").symlink_to(tmp_path / "outside")
    (work.path / "link.py").symlink_to(tmp_path / "outside")
    private = dict.fromkeys((".env", "keys/a.py", "old/b.py", "GUIDE.md"), "total_price(PRIVATE)\n")
    settings = {"ignore": ("keys/", "GUIDE.md"), "exclude_paths": ("old/",), "priority_docs": ("README.md", "GUIDE.md")}

    context = context_of(work, SHOP | private, NEW_SIGNATURE, **settings)

    assert "PRIVATE" not in repr(context)
    assert list(shown(context)) == ["shop/app.py"]


def test_scan_limits_keep_the_nearest_files_and_are_reported(work):
    files = SHOP | callers(3, "far/away") | {"shop/big.py": "total_price(1)\n" * 100}

    context = context_of(work, files, NEW_SIGNATURE, max_scan_files=3, max_scan_bytes=1000)

    assert list(shown(context)) == ["shop/app.py"]
    assert context.limits == (
        "`max_scan_files` left the farthest 3 files unsearched.",
        "Not searched: 1 file over `max_scan_bytes`, such as shop/big.py.",
    )


def test_a_large_change_is_split_into_related_groups_with_no_line_lost(work):
    filler = "".join(f"value_{n} = {n}\n" for n in range(60))
    after = {f"m/file{n}.py": filler for n in range(6)} | {
        "a/prices.py": filler + "def total_price(): pass\n",
        "z/app.py": filler + "total_price()\n",
        "docs/guide.md": "words\n" * 300,
        "huge.py": "".join(f"line_{n} = {n}\n" for n in range(900)),
    }

    context = context_of(work, {}, after, tokens=1200)

    assert all(size(part) <= 1200 for part in context.parts)
    assert any({"a/prices.py", "z/app.py"} <= set(part.changed_paths) for part in context.parts)
    assert context.parts[-1].changed_paths[-1] == "docs/guide.md"
    for path, text in after.items():
        rows = "\n".join(e.text for part in context.parts for e in part.excerpts if (e.kind, e.path) == ("diff", path))
        assert re.sub(r"(?m)^\d+\+ ", "", rows) + "\n" == text


@pytest.mark.parametrize(("focus", "paths"), [(["b.txt"], [["b.txt"]]), ([], [])])
def test_a_focus_limits_the_parts_but_not_the_findings(work, focus, paths):
    context = context_of(work, SHOP, NEW_SIGNATURE | {"b.txt": "b\n"}, focus=focus)

    assert [part.changed_paths for part in context.parts] == paths
    assert [finding.file for finding in context.findings] == ["shop/app.py"]
    assert [touched.name for touched in context.touched] == ["total_price"]


def test_a_part_sees_the_new_code_of_another_that_it_depends_on(work):
    after = NEW_SIGNATURE | edit(SHOP, "shop/app.py", "([1])", "([1], 0.2)")

    context = context_of(work, SHOP, after, focus=["shop/app.py"])

    assert "def total_price(items, tax):" in shown(context)["shop/prices.py"]


def test_files_that_cannot_be_read_cost_only_their_own_context(work):
    trouble = {"broken.py": "def (((\ntotal_price(1\n", "lost.py": "total_price('lost')\n", "wide.js": "a;" * 2_500_000}
    change = work.change(SHOP | trouble, NEW_SIGNATURE | {"broken.py": "class ]]\n", "wide.js": "b;" * 2_500_000})
    blob = work.git("rev-parse", "HEAD:lost.py")
    (work.path / ".git/objects" / blob[:2] / blob[2:]).unlink()

    context = gather_context(work.repo, change, Settings(), 300_000)

    assert [finding.file for finding in context.findings] == ["shop/app.py"]
    assert all(part.is_low_priority and part.changed_paths == ["wide.js"] for part in context.parts[1:])
    assert sum(part.excerpts[0].text.count("b;") for part in context.parts[1:]) >= 2_500_000
    assert size(context.parts[0]) < 3000
    assert "missing from this clone, such as lost.py" in " ".join(context.limits)


def test_a_name_with_50000_uses_costs_only_its_own_context(work):
    files = SHOP | {"shop/log.py": "def log_line(a):\n    pass\n"}
    files |= {f"far/f{n}.py": "from shop.log import log_line\n" + "log_line(1)\n" * 1000 for n in range(50)}
    files["z/last.py"] = "from shop.prices import total_price\ntotal_price(1)\n"

    context = context_of(work, files, NEW_SIGNATURE | edit(files, "shop/log.py", "(a)", "(a, b=0)"))

    assert {"shop/app.py", "z/last.py"} <= shown(context).keys()
    assert re.search(r"over [\d,]+ of `log_line`", context.parts[0].notes[0])
    assert "`log_line`" in context.limits[0]


def test_a_definition_that_the_parser_cannot_see_is_still_traced(work):
    files = {"a.rs": "cfg_io! {\n    pub fn clock(a: u8) {}\n}\n", "b.rs": "fn f() {\n    a::clock(1);\n}\n"}

    assert "a::clock(1)" in shown(context_of(work, files, edit(files, "a.rs", "a: u8", "")))["b.rs"]


def test_a_member_that_new_lines_read_is_shown_but_a_namesake_test_is_not(work):
    own = (
        "class A:\n    def _len(self):\n        return 7\n" + "    x = 1\n" * 2000 + "    def f(self):\n        pass\n"
    )
    test = "class T:\n    def test_no_items(self):\n        pass\n"
    files = {"a.py": own, "tests/test_one.py": test, "tests/test_two.py": test}
    after = edit(files, "a.py", "pass", "return self._len") | edit(files, "tests/test_one.py", "pass", "check()")

    code = shown(context_of(work, files, after))

    assert list(code) == ["a.py"]
    assert "return 7" in code["a.py"]
