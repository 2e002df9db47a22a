"""A use is traced through the types that its own scope states, and no further."""

import pytest

from tests.analysis.changes import context_of, edit, places, shown

JAVA = {
    "Cart.java": "package a;\nclass Cart {\n    Cart open() {\n        return this;\n    }\n    void addItem() {}\n}\n",
    "Shop.java": "package a;\nclass Shop {\n    Cart currentCart() {\n        return null;\n    }\n}\n",
    "Gift.java": "package a;\nclass Gift extends Cart {}\n",
    "Odd.java": "package a;\nclass Odd extends Cart implements Foreign {}\n",
}
RUST = {
    "src/cart.rs": "pub struct Cart;\nimpl Cart {\n    pub fn addItem(&self) {}\n}\n",
    "src/shop.rs": "pub fn load_cart() -> io::Result<Cart> {\n    todo!()\n}\n",
    "src/list.rs": "pub struct List;\n",
    "Cargo.toml": "[package]\n",
}
SWIFT = {"Cart.swift": "final class Cart: NSObject, @unchecked Sendable {\n    func addItem() {}\n}\n"}
KOTLIN = {"Cart.kt": "package a\n\nclass Cart : Foreign() {\n    fun addItem() {}\n}\n"}
RUBY = {"cart.rb": "class Cart\n  def addItem\n  end\nend\n"}
PHP = {
    "Cart.php": "<?php\nclass Cart {\n    function addItem() {}\n}\n",
    "Shop.php": "<?php\nclass Shop {\n    function currentCart(): ?Cart {}\n}\n",
}


def java(body):
    return {
        "App.java": f"package a;\nclass App {{\n    void run(Shop shop, Gift gift, Odd odd) {{\n{body}\n    }}\n}}\n"
    }


def rust(parameter, body, *others):
    files = {"src/app.rs": f"use crate::cart::Cart;\nfn run({parameter}) {{\n    {body}\n}}\n"}
    return files | {"src/list.rs": "".join(others)} if others else files


BROKEN = {
    "a smart pointer": (RUST, rust("c: Arc<Cart>", "c.addItem();")),
    "a method of another struct": (RUST, rust("c: Cart", "c.addItem();", "impl List {\n    fn addItem(&self) {}\n}\n")),
    "a method of another class": (
        SWIFT,
        {"App.swift": "class List {\n    func addItem() {}\n}\nfunc run(c: Cart) {\n    c.addItem()\n}\n"},
    ),
    "a method that overrode nothing": (KOTLIN, {"App.kt": "package a\nfun run(c: Cart) = c.addItem()\n"}),
    "a method of an unrelated class": (
        RUBY,
        {"app.rb": "class List\n  def addItem\n  end\nend\nc = Cart.new\nc.addItem\n"},
    ),
    "a module in a list of declarations": (
        {"cart.js": "exports.addItem = function () {}\n"},
        {"app.js": "const a = require('a'),\n    cart = require('./cart');\n\ncart.addItem()\n"},
    ),
}
SUSPECTS = {
    "the result of a method": (JAVA, java("shop.currentCart().addItem();")),
    "a variable that holds such a result": (JAVA, java("var mine = shop.currentCart();\nmine.addItem();")),
    "a chain that starts anywhere": (JAVA, java("Cart.find(1).open().addItem();")),
    "a subclass": (JAVA, java("gift.addItem();")),
    "a result that may be null": (PHP, {"app.php": "<?php\n$this->shop->currentCart()->addItem();\n"}),
    "an unwrapped result": (RUST, rust("", "let c = shop::load_cart()?;\n    c.addItem();")),
    "an unwrapped optional": (
        SWIFT,
        {"App.swift": "func run(c: Cart?) {\n    guard let c = c else { return }\n    c.addItem()\n}\n"},
    ),
    "a value made on first use": (RUBY, {"app.rb": "@c ||= Cart.new(owner(1))\n@c.addItem\n"}),
    "a result that is tested first": (RUST, rust("", "if let Ok(c) = shop::load_cart() {\n    c.addItem();\n    }")),
}
DOUBTFUL = {
    "a file that no module holds": (RUST, rust("c: Cart", "c.addItem();") | {"src/lib.rs": "mod cart;\n"}),
    "a subclass's own method": (
        PHP,
        {"app.php": "<?php\nclass G extends Cart { function addItem() {} }\nfunction f(Cart $c) { $c->addItem(); }"},
    ),
    "the result of a library's method": (JAVA, java("shop.foreignCart().addItem();")),
    "a subclass with a foreign parent": (JAVA, java("odd.addItem();")),
    "a trait's method": (RUST, rust("c: Cart", "c.addItem();", "pub trait Adds {\n    fn addItem(&self) {}\n}\n")),
    "a Swift extension": (
        SWIFT,
        {"App.swift": "extension NSObject {\n    func addItem() {}\n}\nfunc run(c: Cart) {\n    c.addItem()\n}\n"},
    ),
    "a Kotlin extension": (KOTLIN, {"App.kt": "package a\nfun Any.addItem() {}\nfun run(c: Cart) = c.addItem()\n"}),
    "an optional of another origin": (
        SWIFT,
        {"App.swift": "func run(c: Cart?) {\n    guard let c = other else { return }\n    c.addItem()\n}\n"},
    ),
}


def rename(work, project, user):
    files = project | user
    return context_of(work, files, edit(files, next(iter(project)), "addItem", "putItem")).findings


@pytest.mark.parametrize("case", BROKEN)
def test_a_renamed_method_is_reported_where_the_receiver_must_be_its_owner(work, case):
    project, user = BROKEN[case]

    [finding] = rename(work, project, user)

    assert finding.file == next(iter(user))
    assert "addItem" in finding.quote


@pytest.mark.parametrize("case", SUSPECTS)
def test_a_receiver_whose_type_takes_inference_is_shown_to_the_model(work, case):
    project, user = SUSPECTS[case]
    files = project | user

    context = context_of(work, files, edit(files, next(iter(project)), "addItem", "putItem"))

    assert context.findings == ()
    assert "addItem" in shown(context)[next(iter(user))]


@pytest.mark.parametrize("case", DOUBTFUL)
def test_it_is_not_reported_where_something_else_may_answer(work, case):
    assert rename(work, *DOUBTFUL[case]) == ()


def test_a_function_that_becomes_a_method_no_longer_serves_its_callers(work):
    before = {
        "a.go": "package a\n\nfunc isHidden() bool {\n\treturn true\n}\n",
        "b.go": "package a\n\nvar x = isHidden()\n",
    }

    [finding] = context_of(work, before, edit(before, "a.go", "func ", "func (s Server) ")).findings

    assert places(finding) == [("b.go", 3)]


@pytest.mark.parametrize("name", ["f", "_"])
def test_a_name_of_one_letter_is_traced(work, name):
    before = {"a.py": f"def {name}(a):\n    pass\n", "c.py": f"from a import {name}\n\n{name}(1)\n"}

    [finding] = context_of(work, before, edit(before, "a.py", "(a)", "(a, b)")).findings

    assert places(finding) == [("c.py", 3)]


def test_a_blank_name_is_no_definition(work):
    before = {"a.go": "package a\n\nvar _ = 1\nvar b = 2\n", "b.go": "package a\n\nfunc f() {\n\t_ = g(b)\n}\n"}

    context = context_of(work, before, edit(before, "a.go", "var _ = 1\n", ""))

    assert (context.findings, context.touched) == ((), ())


def test_a_broken_call_is_found_behind_many_files_with_a_namesake(work):
    before = {"a.py": "def parse(a):\n    pass\n", "z/z.py": "from a import parse\n\nparse(1)\n"}
    before |= {f"b{number}.py": "import ast\n\nast.parse('')\n" for number in range(100)}

    [finding] = context_of(work, before, edit(before, "a.py", "(a)", "(a, b)")).findings

    assert places(finding) == [("z/z.py", 3)]
