import pytest

from tests.analysis.callers import PROJECTS
from tests.analysis.changes import context_of, edit, places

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
    "a declaration of what the platform has": (
        {"m.ts": "declare let global: any\nexport const random = global.crypto\n"},
        ("m.ts", "declare let global: any\n", ""),
    ),
    "a name that the runtime has too": (
        {"m.js": "const URL = require('url').URL\nnew URL('a')\n"},
        ("m.js", "const URL = require('url').URL\n", ""),
    ),
    "an error that is expected": (
        PROJECTS["typescript"] | edit(PROJECTS["typescript"], "src/app.ts", "export", "// @ts-expect-error\nexport"),
        ("src/lib.ts", "items: number", "items: number, tax: number"),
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
    "an indented macro of the name": (
        PROJECTS["c"] | {"lib.h": "#if ONE\n# define total_price(a) sum_up(a)\n#endif\n"},
        ("lib.c", "total_price", "sum_up"),
    ),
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
    "an initializer from a protocol": (
        {"a.swift": "struct Config: Wrapper {\n    init(_ a: Int) {}\n}\n", "b.swift": "let config = Config(1)\n"},
        ("a.swift", "a: Int", "a: Int, in b: Int"),
    ),
    "a method that hid a global function": (
        {"a.kt": "package a\nclass Cart {\n  fun error(a: Int) {}\n  fun f() { error(1) }\n}\n"},
        ("a.kt", "  fun error(a: Int) {}\n", ""),
    ),
    "an export that gains a decorator": (
        {"m.ts": "export class Cart {}\n", "app.ts": "import { Cart } from './m'\n"},
        ("m.ts", "export", "@Inject()\nexport"),
    ),
    "exports that are spread": (
        {"m.js": "module.exports = {\n  tax: 1,\n}\n", "app.js": "const m = require('./m')\nuse(m.tax)\n"},
        ("m.js", "tax: 1", "...more"),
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


@pytest.mark.parametrize("root", ["", "src/", "trunk/"])
@pytest.mark.parametrize("gone", [None, "other = 1\n"])
def test_a_second_copy_of_a_package_uses_its_own_modules(work, root, gone):
    package = {"__init__.py": "", "tax.py": "def tax_rate(): pass\n", "app.py": "from shop.tax import tax_rate\n"}
    before = {f"{folder}shop/{name}": text for folder in (root, "old/v1/") for name, text in package.items()}

    (finding,) = context_of(work, before, {f"{root}shop/tax.py": gone}).findings
    assert places(finding) == [(f"{root}shop/app.py", 1)]


@pytest.mark.parametrize(
    "macro", ["#define MORE REQ_CLEANUP\n", "#define MORE \\\n  /* private */ \\\n  REQ_CLEANUP\n"]
)
def test_a_constant_that_moves_into_a_macro_of_another_header_is_not_reported(work, macro):
    before = {
        "req.h": '#include "win.h"\ntypedef enum {\n  REQ_READ,\n  /* private */\n  REQ_CLEANUP\n} req_type;\n',
        "win.h": "int ready;\n",
        "req.c": '#include "req.h"\nint kind(void) {\n  return REQ_CLEANUP;\n}\n',
    }

    assert context_of(work, before, edit(before, "req.h", "  /* private */\n  REQ_CLEANUP\n", "")).findings
    after = edit(before, "req.h", "  /* private */\n  REQ_CLEANUP", "  MORE") | {"win.h": macro}
    assert context_of(work, before, after).findings == ()


@pytest.mark.parametrize(("module", "findings"), [("net/url", 0), ("shop/url", 1)])
def test_an_embedded_type_of_a_library_is_not_one_of_ours_with_its_name(work, module, findings):
    before = {
        "go.mod": "module shop\n",
        "url/url.go": "package url\n\ntype URL struct{}\n",
        "end.go": f'package shop\n\nimport "{module}"\n\ntype Endpoint struct {{\n\turl.URL\n\tUser string\n}}\n',
        "use.go": "package shop\n\nfunc user(e *Endpoint) any {\n\treturn e.User\n}\n",
    }

    assert len(context_of(work, before, edit(before, "end.go", "\tUser string\n", "")).findings) == findings


def test_a_removed_class_method_is_not_a_new_signature_of_the_instance_method(work):
    gone = "  def self.from_parts(a, b)\n  end\n\n"
    before = {"pair.rb": f"class Pair\n{gone}  def from_parts\n  end\nend\n", "use.rb": "Pair.from_parts(1, 2)\n"}

    assert context_of(work, before, edit(before, "pair.rb", gone, "")).findings == ()
