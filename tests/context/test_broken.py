import pytest

from tests.context.changes import context_of, edit, places

# Each has `lib`, which defines a function of one parameter, and `app`, whose last line with the name calls it.
PROJECTS = {
    "python": {
        "shop/lib.py": "def total_price(items):\n    return 1\n",
        "shop/app.py": "from shop.lib import total_price\n\ndef run():\n    return total_price(1)\n",
    },
    "typescript": {
        "src/lib.ts": "export function total_price(items: number) {\n  return 1\n}\n",
        "src/app.ts": "import { total_price } from './lib.js'\n\nexport const sum = total_price(1)\n",
    },
    "tsx": {
        "src/lib.tsx": "export const total_price = (items: number) => {\n  return <b />\n}\n",
        "src/app.tsx": "import * as lib from '@/lib'\n\nexport const App = () => <p>{lib.total_price(1)}</p>\n",
    },
    "javascript": {
        "lib.js": "exports.total_price = function (items) {\n  return 1\n}\n",
        "app.js": "const lib = require('./lib')\n\nconsole.log(lib.total_price(1))\n",
    },
    "go": {
        "go.mod": "module example.com/shop\n",
        "cart/lib.go": "package cart\n\nfunc total_price(items int) int {\n\treturn 1\n}\n",
        "cart/app.go": "package cart\n\nfunc run() int {\n\treturn total_price(1)\n}\n",
    },
    "rust": {
        "Cargo.toml": "[package]\n",
        "src/cart/lib_of.rs": "pub fn total_price(items: u8) -> u8 {\n    1\n}\n",
        "src/app.rs": "use crate::cart::{lib_of, other};\n\nfn run() -> u8 {\n    lib_of::total_price(1)\n}\n",
    },
    "java": {
        "a/lib.java": "package a;\nclass Cart {\n    int total_price(int items) {\n        return 1;\n    }\n}\n",
        "b/app.java": "package b;\nimport a.Cart;\nclass App {\n  int f(Cart c) { return c.total_price(1); }\n}\n",
    },
    "kotlin": {
        "a/lib.kt": "package a\n\nclass Cart {\n  fun total_price(items: Int): Int {\n    return 1\n  }\n}\n",
        "a/app.kt": "package a\n\nfun run(cart: Cart) = cart.total_price(1)\n",
    },
    "c": {
        "lib.c": "int total_price(int items) {\n    return 1;\n}\n",
        "app.c": "int run(void) {\n    return total_price(1);\n}\n",
    },
    "c++": {
        "lib.hpp": "class Cart {\n public:\n  int total_price(int items) {\n    return 1;\n  }\n};\n",
        "app.cpp": '#include "lib.hpp"\nint run(const Cart* cart) {\n  return cart->total_price(1);\n}\n',
    },
    "c#": {
        "lib.cs": "namespace Shop;\nclass Cart {\n  public int total_price(int items) {\n    return 1;\n  }\n}\n",
        "app.cs": "using Shop;\nclass App {\n    Cart _cart;\n    App(Cart cart) {\n        _cart = cart;\n    }\n"
        "    int Run() => _cart.total_price(1);\n}\n",
    },
    "ruby": {
        "lib.rb": "class Cart\n  def total_price(items)\n    1\n  end\nend\n",
        "app.rb": "cart = Cart.new\nputs cart.total_price(1)\n",
    },
    "php": {
        "lib.php": "<?php\nnamespace Shop;\nclass Cart {\n  function total_price($items) {\n    return 1;\n  }\n}\n",
        "app.php": "<?php\nuse Shop\\Cart;\nfunction run(Cart $cart) {\n    return $cart->total_price(1);\n}\n",
    },
    "swift": {
        "lib.swift": "struct Cart {\n    func total_price(_ items: Int) -> Int {\n        return 1\n    }\n}\n",
        "app.swift": "func run(cart: Cart) -> Int {\n    return cart.total_price(1)\n}\n",
    },
}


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
    "a method reached through a field declared elsewhere": (
        {
            "m.go": "package p\ntype Logs struct{}\ntype Server struct {\n\tLog *Logs\n}\nfunc (l Logs) WrapAll() {}\n",
            "app/app.go": "package app\nfunc f() {\n\tserver().Log.WrapAll()\n}\n",
        },
        ("m.go", "WrapAll()", "WrapAll(n int)"),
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


PYTHON = PROJECTS["python"]
JAVA_CALL = {"App.java": "package a;\nclass App {\n    void f(M m) { m.flushAll(1); }\n}\n"}
DOUBTS = {
    "a default": (PYTHON, ("shop/lib.py", "items", "items, tax=0")),
    "dots in an annotation": (PYTHON, ("shop/lib.py", "items", "items: tuple[int, ...], tax=0")),
    "a decorator": (PYTHON, ("shop/lib.py", "def total_price(items)", "@inject\ndef total_price(db, items)")),
    "a re-export": (PYTHON, ("shop/lib.py", PYTHON["shop/lib.py"], "from money import total_price\n")),
    "a star import": (PYTHON, ("shop/lib.py", PYTHON["shop/lib.py"], "from money import *\n")),
    "an assignment": (PYTHON, ("shop/lib.py", PYTHON["shop/lib.py"], "for total_price in make():\n    pass\n")),
    "a module's __getattr__": (PYTHON, ("shop/lib.py", "total_price(items)", "__getattr__(name)")),
    "spread arguments": (
        PYTHON | edit(PYTHON, "shop/app.py", "(1)", "(*args)"),
        ("shop/lib.py", "items", "items, tax"),
    ),
    "a namesake from a library": (
        PYTHON | edit(PYTHON, "shop/app.py", "shop.lib", "money.lib"),
        ("shop/lib.py", "total_price", "sum_up"),
    ),
    "a parameter that hides it": (
        PYTHON | edit(PYTHON, "shop/app.py", "run()", "run(total_price)"),
        ("shop/lib.py", "items", "items, tax"),
    ),
    "a call that is meant to fail": (
        PYTHON | edit(PYTHON, "shop/app.py", "return", "with raises(TypeError):\n        return"),
        ("shop/lib.py", "items", "items, tax"),
    ),
    "a built-in": (
        {"m.py": "def any(xs):\n    pass\n\nprint(any([]))\n"},
        ("m.py", "def any(xs):\n    pass\n", ""),
    ),
    "a parent from a library": (
        {"m.py": "class M(dict):\n    def get(self):\n        pass\n    def f(self):\n        self.get()\n"},
        ("m.py", "    def get(self):\n        pass\n", ""),
    ),
    "a method that a subclass defines": (
        {
            "m.py": "class M:\n    def on_start(self):\n        pass\n    def f(self):\n        self.on_start()\n",
            "n.py": "class N(M):\n    def on_start(self):\n        pass\n",
        },
        ("m.py", "    def on_start(self):\n        pass\n", ""),
    ),
    "a method that becomes an attribute": (
        {"m.rb": "class M\n  def full_name\n    1\n  end\n  def f\n    full_name\n  end\nend\n"},
        ("m.rb", "  def full_name\n    1\n  end\n", "  attr_reader :full_name\n"),
    ),
    "JavaScript's lenient calls": (PROJECTS["javascript"], ("lib.js", "(items)", "(items, tax)")),
    "an unused import in PHP": (
        PROJECTS["php"] | {"app.php": "<?php\nuse Shop\\Cart;\n"},
        ("lib.php", "class Cart", "class Basket"),
    ),
    "PHP's extra arguments": (PROJECTS["php"], ("lib.php", "$items", "")),
    "a trailing closure": (
        {"m.kt": "package a\nfun retryAll(f: F) {}\n", "app.kt": "package a\nfun g() { retryAll { 1 } }\n"},
        ("m.kt", "f: F", "times: Int = 1, f: F"),
    ),
    "an overload": (
        JAVA_CALL | {"M.java": "package a;\nclass M {\n    void flushAll(int a) {}\n    void flushAll(long a) {}\n}\n"},
        ("M.java", "int a", "int a, int b"),
    ),
    "an inherited overload": (
        JAVA_CALL
        | {
            "M.java": "package a;\nclass M extends B {\n    void flushAll(int a) {}\n}\n",
            "B.java": "package a;\nclass B {\n    void flushAll(long a) {}\n}\n",
        },
        ("M.java", "int a", "int a, int b"),
    ),
    "a generating annotation": (
        {
            "M.java": "package a;\nclass M {\n    int size;\n    int getSize() { return size; }\n}\n",
            "App.java": "package a;\nclass App {\n    int f(M m) { return m.getSize(); }\n}\n",
        },
        ("M.java", "    int size;\n    int getSize() { return size; }\n", "    @Getter int size;\n"),
    ),
    "a nested class that has a file of its own": (
        {
            "M.java": "package a;\nclass M {\n    static class DnsStart {}\n    DnsStart f() { return null; }\n}\n",
            "DnsStart.java": "package a;\nclass DnsStart {}\n",
        },
        ("M.java", "    static class DnsStart {}\n", ""),
    ),
    "a library's method of the same name": (
        {
            "M.java": "package a;\nclass M {\n    void setTimeout(int a) {}\n}\n",
            "App.java": "package a;\nclass App {\n    M m;\n    void f(Socket m) { m.setTimeout(1); }\n}\n",
        },
        ("M.java", "    void setTimeout(int a) {}\n", ""),
    ),
    "a macro that makes it": (PROJECTS["c"], ("lib.c", PROJECTS["c"]["lib.c"], "DEFINE_PRICE(total_price)\n")),
    "another platform's definition": (
        PROJECTS["c"] | {"win.c": "int total_price(int items) { return 2; }\n"},
        ("lib.c", "total_price", "sum_up"),
    ),
    "a type that the platform has": (
        {"win.h": "typedef long long int64_t;\nint a;\n", "app.c": "int64_t f(void) { return 1; }\n"},
        ("win.h", "typedef long long int64_t;\n", ""),
    ),
    "code that is never compiled": (
        PROJECTS["c"] | {"app.c": "#if 0\nint run(void) { return total_price(1); }\n#endif\n"},
        ("lib.c", "total_price", "sum_up"),
    ),
    "an example that may use a release": (
        {"lib.cs": PROJECTS["c#"]["lib.cs"], "samples/app.cs": PROJECTS["c#"]["app.cs"]},
        ("lib.cs", "total_price", "sum_up"),
    ),
    "an extension of a library's type": (
        {"a.swift": "extension ArraySlice {\n}\n", "b.swift": "func f(a: ArraySlice) {}\n"},
        ("a.swift", "extension ArraySlice {\n}\n", ""),
    ),
    "a comment and a string": (
        PROJECTS["c"] | {"app.c": 'char *a = "total_price(1)"; /* total_price(1) */\n'},
        ("lib.c", "total_price", "sum_up"),
    ),
    "a file for another build of the package": (
        PROJECTS["go"] | {"cart/lib_windows.go": PROJECTS["go"]["cart/lib.go"]},
        ("cart/lib.go", "total_price", "sum_up"),
    ),
    "a call that gives several values": (
        PROJECTS["go"] | edit(PROJECTS["go"], "cart/app.go", "(1)", "(both())"),
        ("cart/lib.go", "items int", "items, tax int"),
    ),
    "a default trait method": (
        {
            "src/lib.rs": "struct Rows;\nimpl Iterator for Rows {\n    fn size_hint(&self) {}\n}\n"
            "fn f(rows: Rows) {\n    rows.size_hint();\n}\n"
        },
        ("src/lib.rs", "    fn size_hint(&self) {}\n", ""),
    ),
    "a protocol adopted in an extension": (
        {
            "a.swift": "struct Rows {\n    func map() {}\n}\n",
            "b.swift": "extension Rows: Collection {}\nfunc f(rows: Rows) {\n    rows.map()\n}\n",
        },
        ("a.swift", "    func map() {}\n", ""),
    ),
    "a macro with a syntax of its own": (
        {"src/lib.rs": "fn total_price() {}\nfn f() {\n    quote!(total_price());\n}\n"},
        ("src/lib.rs", "fn total_price() {}", "fn total_price(a: u8) {}"),
    ),
    "a copy constructor": (
        {"a.hpp": "class Cart {\n  Cart(int a);\n};\n", "b.cpp": "void f(Cart old) {\n  Cart cart(old);\n}\n"},
        ("a.hpp", "int a", "int a, int b"),
    ),
    "keywords that become a hash": (
        {"m.rb": "class M\n  def self.go(a:)\n  end\nend\n", "app.rb": "M.go(a: 1)\n"},
        ("m.rb", "(a:)", "(options)"),
    ),
    "a constant that Ruby has too": (
        {"m.rb": "module M\n  class Timeout\n  end\n  def self.go\n    Timeout.new\n  end\nend\n"},
        ("m.rb", "  class Timeout\n  end\n", ""),
    ),
    "a field that is now assigned with another": (
        {"m.py": "class M:\n    def __init__(self):\n        self.a1 = 1\n", "app.py": "from m import M\nM().a1\n"},
        ("m.py", "self.a1 = 1", "self.a1, self.b = 1, 2"),
    ),
    "a definition that no longer parses": (PROJECTS["java"], ("a/lib.java", "class Cart {", "class Cart ({ @")),
}


@pytest.mark.parametrize("case", DOUBTS)
def test_doubt_means_no_finding(work, case):
    files, change = DOUBTS[case]

    assert context_of(work, files, edit(files, *change)).findings == ()


def test_a_function_moved_to_a_file_that_cannot_be_searched_is_not_reported(work):
    after = {"cart/lib.go": "package cart\n", "cart/made.go": PROJECTS["go"]["cart/lib.go"]}

    assert context_of(work, PROJECTS["go"], after, ignore=("made.go",)).findings == ()


def test_a_type_moved_to_a_new_dependency_is_not_reported(work):
    before = {"a.swift": "class SocketClient {\n}\n", "b.swift": "func f(a: SocketClient) {}\n"}

    assert context_of(work, before, {"a.swift": "", "Package.swift": '.package(name: "kit")\n'}).findings == ()
    assert context_of(work, before, {"a.swift": ""}).findings


def test_a_file_that_moves_may_find_the_name_in_its_new_package(work):
    body = "func list() {\n\tsort(byName(1))\n" + "\tstep()\n" * 20 + "}\n"
    before = {"docs.go": f"package cli\ntype byName int\n{body}"}
    after = {"docs.go": None, "doc/docs.go": f"package doc\n{body}", "doc/util.go": "package doc\ntype byName int\n"}

    assert context_of(work, before, after).findings == ()


@pytest.mark.parametrize(
    ("index", "star", "ending", "function", "app"),
    [
        (
            "index.ts",
            "export * from './{}'\n",
            "ts",
            "export function total() {}\n",
            "import { total } from './shop'\n",
        ),
        ("__init__.py", "from .{} import *\n", "py", "def total(): pass\n", "from shop import total\n"),
    ],
)
def test_a_function_that_moves_behind_the_same_index_is_not_reported(work, index, star, ending, function, app):
    before = {f"shop/{index}": star.format("a") + star.format("b"), f"app.{ending}": app}
    before |= {f"shop/a.{ending}": f"{function}one = 1\n", f"shop/b.{ending}": "two = 2\n"}
    removed = {f"shop/a.{ending}": "one = 1\n"}

    assert context_of(work, before, removed).findings
    assert context_of(work, before, removed | {f"shop/b.{ending}": f"two = 2\n{function}"}).findings == ()


def test_a_method_is_traced_to_a_grandchild_of_its_class(work):
    files = {
        "base.rb": "class Base\n  def flush_all\n  end\nend\n",
        "middle.rb": "class Middle < Base\nend\n",
        "app.rb": "class App < Middle\n  def run\n    flush_all\n  end\nend\n",
    }

    (finding,) = context_of(work, files, edit(files, "base.rb", "flush_all", "flush_all(force)")).findings

    assert places(finding) == [("app.rb", 3)]
