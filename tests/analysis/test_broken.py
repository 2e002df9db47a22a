import pytest

from tests.analysis.callers import PROJECTS
from tests.analysis.changes import context_of, edit, places, shown


def roles(files):
    lib, app = (next(path for path in files if word in path) for word in ("lib", "app"))
    call = max(number for number, line in enumerate(files[app].split("\n"), 1) if "total_price" in line)
    return lib, app, call


def with_second_parameter(text):
    parameter = text.partition("total_price")[2].partition("(")[2].partition(")")[0]
    return text.replace(f"({parameter})", f"({parameter}, {parameter.replace('items', 'tax')})")


@pytest.mark.parametrize("language", PROJECTS)
def test_a_rename_that_forgets_a_caller_is_reported(work, language):
    files = PROJECTS[language]
    lib, app, call = roles(files)

    (finding,) = context_of(work, files, edit(files, lib, "total_price", "sum_up")).findings

    assert (finding.file, finding.line, finding.source, finding.confidence) == (app, call, "structure", "high")
    assert "total_price` was renamed" in finding.title
    assert finding.suggestion == "Use `sum_up` here."
    assert finding.quote == files[app].split("\n")[call - 1].strip()
    assert (finding.cause.file, finding.cause.side) == (lib, "old")


@pytest.mark.parametrize("language", [name for name in PROJECTS if name != "javascript"])
def test_a_new_parameter_that_a_caller_does_not_pass_is_reported(work, language):
    files = PROJECTS[language]
    lib, app, call = roles(files)

    (finding,) = context_of(work, files, {lib: with_second_parameter(files[lib])}).findings

    assert places(finding) == [(app, call)]
    assert "no longer fits" in finding.title
    assert (finding.cause.file, finding.cause.side) == (lib, "new")


@pytest.mark.parametrize("language", PROJECTS)
def test_a_complete_rename_is_not_reported(work, language):
    files = PROJECTS[language]
    after = {path: text.replace("total_price", "sum_up") for path, text in files.items()}

    assert context_of(work, files, after).findings == ()


def test_one_finding_lists_every_site_through_aliases_and_re_exports(work):
    files = {
        "shop/prices.py": "def total_price(items):\n    # Sum.\n    return 1\n",
        "shop/__init__.py": "from .prices import total_price\n",
        "a.py": "from shop import total_price\ntotal_price(1)\n",
        "b.py": "from shop.prices import total_price as total\ntotal(items=1)\n",
        "c.py": "from shop import prices\nprices.total_price(1)\nprices.total_price(1, 2)\n",
    }

    (finding,) = context_of(work, files, edit(files, "shop/prices.py", "items", "items, tax")).findings

    assert places(finding) == [("a.py", 2), ("b.py", 2), ("c.py", 2)]
    assert "`def total_price(items, tax):`. This call leaves out `tax`" in finding.failure_scenario


BREAKS = {
    "a renamed keyword": (
        {"m.py": "def send(to, retries=1):\n    pass\n", "app.py": "from m import send\nsend(1, retries=2)\n"},
        ("m.py", "retries", "tries"),
    ),
    "a constructor": (
        {"m.py": "class Job:\n    def __init__(self, a):\n        pass\n", "app.py": "from m import Job\nJob(1)\n"},
        ("m.py", "self, a", "self"),
    ),
    "a constant": (
        {"m.h": "#define MAX_DEPTH 3\n#define B 1\n", "app.c": "int f(void) {\n    return MAX_DEPTH;\n}\n"},
        ("m.h", "#define MAX_DEPTH 3\n", ""),
    ),
    "a field": (
        {
            "m.go": "package p\ntype T struct {\n\tSize int\n}\n",
            "app.go": "package p\nfunc f(t *T) int { return t.Size }\n",
        },
        ("m.go", "Size", "Length"),
    ),
    "a further result": (
        {
            "m.go": "package p\nfunc load() int {\n\treturn 1\n}\n",
            "app.go": "package p\nfunc f() {\n\tx := load()\n}\n",
        },
        ("m.go", ") int", ") (int, error)"),
    ),
    "a method whose parents are all ours": (
        {
            "Base.java": "package a;\nclass Base {}\n",
            "M.java": "package a;\nclass M extends Base {\n    void flushAll() {}\n}\n",
            "app.java": "package a;\nclass App extends M {\n    void f() { flushAll(); }\n}\n",
        },
        ("M.java", "    void flushAll() {}\n", ""),
    ),
    "a use that only one platform compiles": (
        {"m.c": "int open_pipe(void) {}\n", "app.c": "#ifdef _WIN32\nint f(void) { return open_pipe(); }\n#endif\n"},
        ("m.c", "open_pipe", "make_pipe"),
    ),
    "an export": (
        {"index.ts": "export { add } from './a'\nexport { b } from './b'\n", "app.ts": "import { add } from '.'\n"},
        ("index.ts", "export { add } from './a'\n", ""),
    ),
    "a helper of Rust's integration tests": (
        {
            "Cargo.toml": "[package]\n",
            "tests/common/mod.rs": "pub fn check(a: u8) {}\n",
            "tests/app.rs": "mod common;\nfn f() {\n    common::check(1);\n}\n",
        },
        ("tests/common/mod.rs", "a: u8", ""),
    ),
    "a file with a BOM and CRLF": (
        {"m.py": "\ufeffdef send(to):\r\n    pass\r\n", "app.py": "\ufefffrom m import send\r\nsend('é')\r\n"},
        ("m.py", "(to)", "()"),
    ),
}


@pytest.mark.parametrize("case", BREAKS)
def test_other_certain_breaks(work, case):
    files, change = BREAKS[case]

    (finding,) = context_of(work, files, edit(files, *change)).findings

    assert "app" in finding.file


def test_a_method_call_in_a_grandchild_of_its_class_is_shown_to_the_model(work):
    files = {
        "base.rb": "class Base\n  def flush_all\n  end\nend\n",
        "middle.rb": "class Middle < Base\nend\n",
        "app.rb": "class App < Middle\n  def run\n    flush_all\n  end\nend\n",
    }

    context = context_of(work, files, edit(files, "base.rb", "flush_all", "flush_all(force)"))

    assert "flush_all" in shown(context)["app.rb"]


def test_a_call_through_a_field_declared_elsewhere_is_shown_to_the_model(work):
    files = {
        "m.go": "package p\ntype Logs struct{}\ntype Server struct {\n\tLog *Logs\n}\nfunc (l Logs) WrapAll() {}\n",
        "app/app.go": "package app\nfunc f() {\n\tserver().Log.WrapAll()\n}\n",
    }

    context = context_of(work, files, edit(files, "m.go", "WrapAll()", "WrapAll(n int)"))

    assert "Log.WrapAll()" in shown(context)["app/app.go"]


def test_a_call_after_a_keyword_is_shown_as_a_use(work):
    files = {"m.py": "def tmp(): ...\n", "app.py": "from m import tmp\n" + "\n" * 20 + "with tmp() as path: ...\n"}

    assert "with tmp()" in shown(context_of(work, files, {"m.py": "\n"}))["app.py"]
