"""What proves that a structural finding is fixed, and what does not."""

import pytest

from nitless.analysis.findings.fix_evidence import unproven_sites
from nitless.config.settings import Settings
from nitless.context.gather import gather_context
from nitless.core.change import Description, Revisions
from nitless.core.ignore import IgnoreRules
from nitless.git.diff import read_change

TOTAL = "def total(prices):\n    return sum(prices)\n"
TAXED = TOTAL.replace("(prices):", "(prices, tax):")
USE = "from shop import total\n\nprint(total([1]))\n"
CART = "class Cart:\n    def add(self, item):\n        pass\n\n    def size(self):\n        return 0\n"
FILL = "from cart import Cart\n\ncart = Cart()\ncart.add(1)\nseen = set()\nseen.add(1)\n"
GO_TOTAL = "package shop\n\nfunc Total(a int) int {\n\treturn a\n}\n"
GO_USE = "package shop\n\nfunc Pay() int {\n\treturn Total(1)\n}\n"
JS_TOTAL = "export function total(prices) {\n  return prices;\n}\n"
JS_USE = "import { total } from './shop.js';\n\ntotal([1]);\n"

PYTHON = {"shop.py": f"RATE = 1\n\n\n{TOTAL}", "use.py": USE}
BREAKS = {
    "removed": (PYTHON, {"shop.py": "RATE = 1\n"}),
    "signature": (PYTHON, {"shop.py": TAXED}),
    "file": (PYTHON, {"shop.py": None}),
    "conflict": (PYTHON, {"notes.txt": "<<<<<<< ours\na\n=======\nb\n>>>>>>> theirs\n"}),
    "method": ({"cart.py": CART, "use.py": FILL}, {"cart.py": CART.replace("item)", "item, count)")}),
    "constructor": (
        {"cart.py": CART.replace("add(self, item)", "__init__(self)"), "use.py": FILL},
        {"cart.py": CART.replace("add", "__init__")},
    ),
    "go": ({"total.go": GO_TOTAL, "pay.go": GO_USE}, {"total.go": "package shop\n"}),
    "export": ({"shop.js": JS_TOTAL, "use.js": JS_USE}, {"shop.js": JS_TOTAL.removeprefix("export ")}),
}
FIXES = [
    ("removed", PYTHON),
    ("removed", {"use.py": "# There was a total.\nprint('total')\n"}),
    ("removed", {"use.py": None}),
    ("removed", {"use.py": TOTAL + "\n\nprint(total([1]))\n"}),
    ("removed", {"sums.py": TOTAL, "use.py": USE.replace("shop", "sums")}),
    ("removed", {"sums.py": TOTAL, "shop.py": "from sums import total\n\nRATE = 1\n"}),
    ("removed", {"sums.py": TOTAL, "use.py": "import sums\n\nsums.total([1])\n"}),
    ("signature", {"shop.py": TAXED.replace("tax", "tax=1")}),
    ("signature", {"use.py": USE.replace("[1]", "[1], 2")}),
    ("signature", {"shop.py": f"@cache\n{TAXED}", "use.py": USE.replace("[1]", "[1], 2")}),
    ("file", PYTHON),
    ("file", {"shop/__init__.py": TOTAL}),
    ("file", {"use.py": "print(1)\n"}),
    ("conflict", {"notes.txt": "a\n"}),
    ("method", {"use.py": FILL.replace("cart.add(1)", "cart.add(1, 2)")}),
    ("constructor", {"use.py": FILL.replace("Cart()", "Cart(1)")}),
    ("constructor", BREAKS["constructor"][0]),
    ("go", {"sums.go": GO_TOTAL}),
    ("export", {"shop.js": JS_TOTAL}),
]
NOT_FIXES = [
    ("removed", {"use.py": USE + "print(total([2]))\n"}),
    ("removed", {"shop.py": "from os import *\n"}),
    ("removed", {"shop.py": "from nowhere import total\n"}),
    ("removed", {"sums.py": TOTAL}),
    ("removed", {"use.py": USE.replace("from shop import total", "import os")}),
    ("file", {"use.py": USE.replace("from shop import total", "import os")}),
    ("removed", {"use.py": USE + "def broken(:\n"}),
    ("removed", {"use.py": "import shop\n\nshop.total([1])\n"}),
    ("signature", {"shop.py": f"@cache\n{TAXED}"}),
    ("signature", {"use.py": USE.replace("[1]", "[2]")}),
    ("signature", {"use.py": USE.replace("[1]", "*[[1]]")}),
    ("signature", {"use.py": USE.replace("import total", "import total as t").replace("total(", "t(")}),
    ("file", {"use.py": "import shop\n"}),
    ("file", {"setup.cfg": "name = shop\n"}),
    ("conflict", {"notes.txt": "a\n=======\nb\n>>>>>>> theirs\n"}),
    ("method", {"use.py": FILL.replace("cart.add(1)", "cart.add(2)")}),
    ("constructor", {"use.py": FILL.replace("cart = Cart()", "cart = Cart()  # Empty")}),
    ("go", {"pay.go": GO_USE.replace("Total(1)", "Total(2)")}),
    ("export", {"use.js": "import { total as sum } from './shop.js';\n"}),
]


def sites_left(work, kind, then, **settings):
    change = work.change(*BREAKS[kind])
    [finding] = gather_context(work.repo, change, Settings(), 10_000).findings
    base = change.revisions.base
    pushed = read_change(work.repo, Revisions(base, work.commit(then), base), Description(), IgnoreRules(()))
    return unproven_sites(work.repo, pushed, Settings(**settings), [finding])[finding.fingerprint]


@pytest.mark.parametrize(("kind", "then"), FIXES)
def test_a_fix_is_proven(work, kind, then):
    assert sites_left(work, kind, then) == ()


@pytest.mark.parametrize(("kind", "then"), NOT_FIXES)
def test_doubt_is_no_proof(work, kind, then):
    assert sites_left(work, kind, then)


@pytest.mark.parametrize("settings", [{"ignore": ("use.py",)}, {"max_scan_files": 1}, {"trace_related_files": False}])
def test_searching_less_is_no_proof(work, settings):
    assert sites_left(work, "removed", {"other.py": "a = 1\n"}, **settings)
