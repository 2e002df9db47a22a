"""A finding needs real scopes to lead from the use to the definition. A match of names goes to the model."""

import ast
from pathlib import Path

import pytest

import nitless
from nitless.analysis.languages.table import LANGUAGES
from tests.analysis.changes import context_of, edit, shown

CARTS = {
    "py": "class Cart:\n    def addItem(self, a):\n        pass\n",
    "ts": "export class Cart {\n  addItem(a: number) {}\n}\n",
    "go": "package a\ntype Cart struct{}\nfunc (c *Cart) addItem(a int) {}\n",
    "rs": "pub struct Cart;\nimpl Cart {\n    pub fn addItem(&self, a: u8) {}\n}\n",
    "java": "package a;\nclass Cart {\n    void addItem(int a) {}\n}\n",
    "kt": "package a\nclass Cart {\n    fun addItem(a: Int) {}\n}\n",
    "cpp": "class Cart {\n public:\n  void addItem(int a);\n};\n",
    "cs": "namespace A;\nclass Cart {\n    public void addItem(int a) {}\n}\n",
    "rb": "class Cart\n  def addItem(a)\n  end\nend\n",
    "php": "<?php\nclass Cart {\n    function addItem($a) {}\n}\n",
    "swift": "class Cart {\n    func addItem(_ a: Int) {}\n}\n",
}
HEADS = {
    "py": "from cart import Cart\nfrom lib import Basket\n",
    "ts": "import { Cart } from './cart'\n",
    "go": "package a\n",
    "rs": "use crate::cart::Cart;\n",
    "java": "package a;\n",
    "kt": "package a\n",
    "cs": "namespace A;\n",
    "php": "<?php\n",
}
# Each program has one call of `addItem`. These call `Cart`'s.
RESOLVED = [
    ("py", "def f():\n    c = Cart()\n    d = c\n    d.addItem(1)\n"),
    ("py", "def f(c: Optional[Cart]):\n    c.addItem(1)\n"),
    (
        "py",
        "class A:\n    def __init__(self, box: Cart):\n        self.box = box\n"
        "    def f(self):\n        self.box.addItem(1)\n",
    ),
    ("ts", "function g(c: Basket) {}\nconst c = new Cart()\nfunction f() { c.addItem(1) }\n"),
    ("ts", "class A {\n  box: Cart\n  f() { this.box.addItem(1) }\n}\n"),
    ("go", "func f() {\n\tc := &Cart{}\n\tif x {\n\t\tc := other()\n\t\tuse(c)\n\t}\n\tc.addItem(1)\n}\n"),
    ("go", "func (c *Cart) f() {\n\tgo func() { c.addItem(1) }()\n}\n"),
    ("java", "class A {\n  void f() { c.addItem(1); }\n  void g(Basket c) {}\n  Cart c;\n}\n"),
    ("kt", "class A(val c: Cart) {\n  fun f() { c.addItem(1) }\n}\n"),
]
# These call a library's, or we cannot tell whose.
UNRESOLVED = [
    (
        "py",
        "class A:\n    def __init__(self):\n        self.box = Basket()\n"
        "    def copy(self, box: Cart):\n        pass\n    def f(self):\n        self.box.addItem(1)\n",
    ),
    ("py", "c = Basket()\ndef g():\n    c = Cart()\ndef f():\n    c.addItem(1)\n"),
    ("py", 'def f(box):\n    """\n    box: Cart or Basket\n    """\n    box.addItem(1)\n'),
    ("py", "def f(x):\n    c = Basket()\n    if x:\n        c = Cart()\n        return\n    c.addItem(1)\n"),
    ("py", "def f(c: Cart):\n    return [c.addItem(1) for c in baskets]\n"),
    ("py", "def f(c: Cart | Basket):\n    c.addItem(1)\n"),
    ("py", "class A:\n    c = Cart()\n    def f(self):\n        c.addItem(1)\n"),
    ("py", "class Cart(Basket):\n    pass\nCart().addItem(1)\n"),
    ("py", "def f(Cart):\n    Cart().addItem(1)\n"),
    ("ts", "const c = new Basket()\nfunction g() { const c = new Cart() }\nfunction f() { c.addItem(1) }\n"),
    ("ts", "function f(c: Cart) { baskets.map(c => c.addItem(1)) }\n"),
    ("ts", "function f(c) {\n  /*\n  c: Cart\n  */\n  c.addItem(1)\n}\n"),
    ("go", "var c = lib.New()\nfunc g(c *Cart) {}\nfunc f() {\n\tc.addItem(1)\n}\n"),
    ("go", "func f(c *Cart) {\n\tfor _, c := range all {\n\t\tc.addItem(1)\n\t}\n}\n"),
    ("go", "func f(c *Cart) {\n\tswitch c := x.(type) {\n\tcase B:\n\t\tc.addItem(1)\n\t}\n}\n"),
    ("rs", "fn g(c: Cart) {}\nfn f(c: Cart) {\n    if let Some(c) = basket() { c.addItem(1); }\n}\n"),
    ("java", "class A {\n  Basket c;\n  void g(Cart c) {}\n  void f() { c.addItem(1); }\n}\n"),
    ("java", "class A {\n  Cart c;\n  void f() { all.forEach(c -> c.addItem(1)); }\n}\n"),
    ("java", "class A {\n  Cart c;\n  void f() { for (var c : all) c.addItem(1); }\n}\n"),
    ("kt", "class A(val c: Basket) {\n  fun g(c: Cart) {}\n  fun f() { c.addItem(1) }\n}\n"),
    ("kt", "fun f(c: Cart) {\n  all.map { c -> c.addItem(1) }\n}\n"),
    ("cpp", "Basket c;\nvoid g(Cart c) {}\nvoid f() { c.addItem(1); }\n"),
    ("cs", "class A {\n  Basket c;\n  void G(Cart c) {}\n  void F() { c.addItem(1); }\n}\n"),
    ("rb", "c = Cart.new\ndef f\n  c.addItem(1)\nend\n"),
    ("rb", "it 'a' do\n  c = Cart.new\nend\nit 'b' do\n  c.addItem(1)\nend\n"),
    ("php", "function g(Cart $c) {}\n$c = basket();\nfunction f() { global $c; $c->addItem(1); }\n"),
    ("swift", "let c = Basket()\nfunc g(c: Cart) {}\nfunc f() { c.addItem(1) }\n"),
]


def rename_method(work, ending, program):
    cart = "src/cart." + ("hpp" if ending == "cpp" else ending)
    files = {cart: CARTS[ending], f"src/app.{ending}": HEADS.get(ending, "") + program, "Cargo.toml": "[package]\n"}
    return context_of(work, files, edit(files, cart, "addItem", "putItem"))


@pytest.mark.parametrize(("ending", "program"), RESOLVED)
def test_a_receiver_that_its_scope_declares_is_reported(work, ending, program):
    [finding] = rename_method(work, ending, program).findings

    assert "addItem(1)" in finding.quote


@pytest.mark.parametrize(("ending", "program"), UNRESOLVED)
def test_any_other_receiver_is_only_shown_to_the_model(work, ending, program):
    context = rename_method(work, ending, program)

    assert context.findings == ()
    assert "addItem(1)" in shown(context)[f"src/app.{ending}"]


@pytest.mark.parametrize(("ending", "program"), UNRESOLVED[:3])
def test_nor_is_it_reported_when_the_method_gains_a_parameter(work, ending, program):
    files = {"cart.py": CARTS[ending], "app.py": HEADS[ending] + program}

    assert context_of(work, files, edit(files, "cart.py", "a)", "a, b)")).findings == ()


@pytest.mark.parametrize(
    "program",
    [
        '"""Use:\nfrom cart import total\n"""\nfrom builtins import *\ntotal(1)\n',
        "def f():\n    import cart\ndef g():\n    cart.total(1)\n",
        "import cart\ndef f(cart):\n    cart.total(1)\n",
    ],
)
def test_an_import_counts_only_where_it_is_in_scope(work, program):
    files = {"cart.py": "def total(a):\n    pass\n", "app.py": program}

    assert context_of(work, files, edit(files, "cart.py", "(a)", "(a, b)")).findings == ()


@pytest.mark.parametrize(
    ("built", "text", "user", "use"),
    [
        ("pkg/version.py", "NUMBER = 1\n", "pkg/app.py", "from .version import NUMBER\n"),
        ("pkg/version.go", "package a\nconst Number = 1\n", "pkg/app.go", "package a\nvar n = Number\n"),
    ],
)
def test_untracking_a_file_that_the_build_writes_breaks_nothing(work, built, text, user, use):
    before = {built: text, user: use, ".gitignore": "*.log\n"}

    assert context_of(work, before, {built: None}).findings
    assert context_of(work, before, {built: None, ".gitignore": f"/{built}\r\n"}).findings == ()
    assert context_of(work, before, {built: None, "pkg/.gitignore": "version.*\n"}).findings == ()


def test_a_label_does_not_call_a_field_of_another_type_a_use(work):
    files = {
        "body.go": "package a\ntype Body struct {\n\tReadTimeout int\n\tSize int\n}\n",
        "ours.go": "package a\nfunc f(b Body) int {\n\treturn b.ReadTimeout\n}\n",
        "theirs.go": "package a\nvar s = http.Server{\n\tReadTimeout: 1,\n}\n",
    }

    [part] = context_of(work, files, edit(files, "body.go", "\tReadTimeout int\n", "")).parts

    labels = {excerpt.path: excerpt.why for excerpt in part.excerpts}
    assert labels["ours.go"] == "likely uses `Body.ReadTimeout`, which was removed"
    assert labels["theirs.go"] == "has a name that may or may not refer to `Body.ReadTimeout`, which was removed"


def test_only_the_languages_package_names_a_language():
    names = {name for language in LANGUAGES for name in (language.grammar, language.family)}
    endings = {f".{ending}" for language in LANGUAGES for ending in language.extensions.split()}
    root, found = Path(nitless.__file__).parent, []
    for path in (path for package in ("analysis", "context", "review") for path in (root / package).rglob("*.py")):
        for node in () if path.parent.name == "languages" else ast.walk(ast.parse(path.read_text())):
            text = node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""
            module = (node.module or "") if isinstance(node, ast.ImportFrom) else ""
            is_private = ".languages." in module and not module.endswith((".table", ".modules"))
            if text in names or text.endswith(tuple(endings)) or is_private:
                found.append((path.name, node.lineno))

    assert found == []
