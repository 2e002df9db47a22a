import pytest

from tests.analysis.changes import context_of, places

CONFLICT = "<<<<<<< HEAD\na = 1\n=======\na = 2\n>>>>>>> topic\n"
IMPORTERS = {
    "shop/cart.py": {"shop/app.py": "import os\nfrom . import cart\n"},
    "src/cart.ts": {"src/app.ts": "// Shop\nimport Cart from './cart'\n"},
    "src/cart.h": {"src/app.c": '#include <stdio.h>\n#include "cart.h"\n'},
    "src/a/b/Cart.java": {"src/App.java": "package c;\nimport a.b.Cart;\n"},
}


@pytest.mark.parametrize("path", IMPORTERS)
def test_moving_a_file_reports_who_still_imports_it(work, path):
    moved = f"elsewhere/other.{path.rpartition('.')[2]}"

    context = context_of(work, {path: "\n" * 9, **IMPORTERS[path]}, {path: None, moved: "\n" * 9})

    (finding,) = context.findings
    assert places(finding) == [(*IMPORTERS[path], 2)]
    assert moved in finding.failure_scenario
    assert context.parts == ()


def test_deleting_a_module_gives_one_finding_however_many_names_it_had(work):
    before = {"cart.py": "def add_item():\n    pass\nLIMIT = 1\n", "app.py": "from cart import add_item, LIMIT\n"}

    (finding,) = context_of(work, before, {"cart.py": None}).findings

    assert finding.title == "`cart` is gone but is still imported"
    assert (finding.cause.file, finding.cause.side) == ("cart.py", "old")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"cart.py": "a = 1\n", "app.py": "import cart\n"}, {"cart.py": None, "cart/__init__.py": "a = 1\n"}),
        ({"cart.js": "a = 1\n", "app.js": "import './cart.js'\n"}, {"cart.js": None, "cart.ts": "a = 1\n"}),
        ({"cart.py": "a = 1\n", "app.py": "try:\n    import cart\nexcept ImportError:\n    pass\n"}, {"cart.py": None}),
        ({"cart.py": "a = 1\n", "app.py": '"""Use:\n    import cart\n"""\n'}, {"cart.py": None}),
        ({"json.py": "a = 1\n", "app.py": "import json\n"}, {"json.py": None}),
        ({"cart.h": "int a;\n", "app.c": '#include "cart.h"\n'}, {"cart.h": None, "Makefile": "cart.h: spec\n"}),
    ],
)
def test_an_import_that_may_still_work_is_not_reported(work, before, after):
    assert context_of(work, before, after).findings == ()


@pytest.mark.parametrize("path", ["a.py", "a.go", "config.yaml", "README.md"])
def test_a_conflict_marker_is_reported_even_with_tracing_off(work, path):
    after = {path: "\n" + CONFLICT + "\n" + CONFLICT.replace("\n", "\r\n")}

    (finding,) = context_of(work, {path: "\n"}, after, trace_related_files=False).findings

    assert places(finding) == [(path, 2), (path, 8)]


@pytest.mark.parametrize(
    "files",
    [
        {"a.py": f'SAMPLE = """\n{CONFLICT}"""\n'},
        {"guide.md": f"```\n{CONFLICT}```\n"},
        {"tests/data/one.txt": CONFLICT},
        {"guide.rst": "Title\n=======\n"},
    ],
)
def test_an_example_of_a_conflict_is_not_reported(work, files):
    assert context_of(work, {}, files).findings == ()
