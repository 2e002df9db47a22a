"""The real checkers, on small projects. Tracing is left out, so that each finding here is a checker's."""

from nitless.checks.checkers.process import Host
from nitless.checks.checkers.run import check_change
from nitless.config.settings import Settings
from nitless.context.gather import gather_context
from nitless.review.type_checks import may_break_users
from tests.analysis.changes import context_of
from tests.checks.results import found

SHOP = """\
from dataclasses import dataclass

class Cart:
    def __init__(self):
        self.items = []

    def add_item(self, item):
        pass

    def total(self, rate: int):
        pass

class Basket:
    def add_item(self, item):
        pass

@dataclass
class Price:
    amount: int

def legacy():
    pass
"""
BROKEN = """\
from typing import Optional
from shop import Cart, Price, legacy
import absent_dependency

def alias(c: Cart):
    d = c
    d.add_item(1)

def optional(c: Optional[Cart]):
    c.add_item(1)

class Gift(Cart):
    def __init__(self):
        super().__init__()

Price(1)
"""
WORKING = """\
from shop import Basket, Cart
import shop

c = Basket()
c.add_item(1)

class Holder:
    '''box: Cart or Basket'''
    def __init__(self):
        self.box = Basket()

    def copy(self, box: Cart):
        self.box.add_item(1)
        box.total(1)

def other(cart: Cart):
    c = cart
    cart.total(1, 2)

try:
    shop.legacy()
except AttributeError:
    pass
"""


def test_python_reports_each_cause_once_and_leaves_working_code(check):
    edited = SHOP.replace("item):", "item, count):", 1).replace("(self):", "(self, owner):").replace("e: int", "e: str")
    edited = edited.replace("amount: int", "amount: int\n    currency: str").partition("\ndef legacy")[0]
    files = {"src/shop.py": SHOP, "broken.py": BROKEN, "working.py": WORKING}
    results = check(files, {"src/shop.py": edited, "working.py": "\n\n" + WORKING})
    assert found(results) == {
        "A call to `Cart.add_item` no longer fits its signature": ["broken.py:7", "broken.py:10"],
        "A call to `Cart` no longer fits its signature": ["broken.py:14"],
        "`Price.currency` is now required but is not supplied": ["broken.py:16"],
        "`legacy` was removed but is still used": ["broken.py:2"],
    }
    assert {(f.source, f.checker, f.cause.file) for f in results.findings} == {("structure", "ty", "src/shop.py")}
    assert ("working.py", 16) in {(error.path, error.line) for error in results.evidence}
    assert not results.gaps


def test_a_dropped_import_is_checked_only_if_another_file_takes_it_from_there(check, work):
    index = (
        "from os import sep\nfrom . import cart\nfrom .cart import (\n    Cart,\n    Price,\n    total as sum_up,\n)\n"
    )
    files = {
        "shop/__init__.py": index,
        "shop/cart.py": "class Cart: ...\nclass Price: ...\ndef total(): ...\n",
        "app.py": "from os import sep\nfrom shop import (\n    Cart,\n    cart,\n)\nfrom shop.cart import Price\n",
        "job.py": "import shop as s\ns.sum_up()\n",
    }
    results = check(files, {"shop/__init__.py": ""})
    assert found(results) == {
        "`Cart` was removed but is still used": ["app.py:3"],
        "`sum_up` was removed but is still used": ["job.py:2"],
    }
    assert [(f.cause.file, f.cause.line) for f in results.findings] == [("shop/__init__.py", n) for n in (4, 6)]
    assert may_break_users(context_of(work, files, {"shop/__init__.py": ""}))
    harmless = {"shop/__init__.py": "from .cart import Cart\nsum_up = print\n"}
    assert not may_break_users(context_of(work, files, harmless))


def test_a_field_that_is_now_assigned_from_outside_is_not_gone(check):
    before = "class Page:\n    def __init__(self):\n        self.body = 1\n\n    def show(self):\n        self.body\n"
    after = before.replace("self.body = 1", "pass") + "\ndef make(page):\n    page.body = 1\n"
    results = check({"page.py": before}, {"page.py": after})
    assert (results.findings, [error.line for error in results.evidence]) == ([], [6])


def test_a_variable_that_is_still_set_at_run_time_is_not_gone(check):
    start = "def start():\n    global pool\n    pool = 1\n"
    app = "import state\nstate.debug = 1\nstate.debug\nstate.pool\nstate.size\n"
    files = {"state.py": f"pool = None\ndebug = 0\nsize = 0\n{start}", "app.py": app}
    assert found(check(files, {"state.py": start})) == {"`size` was removed but is still used": ["app.py:5"]}


def test_a_member_that_is_left_to_subclasses_is_gone_only_for_the_classes_that_lack_it(check):
    base = "class Base:\n    kind = 1\n    size = 1\n    def show(self):\n        self.kind\n        self.size\n"
    page = "from base import Base\nclass Page(\n    Base\n):\n    kind = 2\ndef show(page: Base):\n    page.kind\n"
    files = {"base.py": base, "page.py": page + "class Note(Base):\n    def show(self):\n        self.kind\n"}
    assert found(check(files, {"base.py": ("    kind = 1\n    size = 1\n", "")})) == {
        "`Base.kind` was removed but is still used": ["page.py:10"],
        "`Base.size` was removed but is still used": ["base.py:4"],
    }


def test_a_member_is_gone_unless_a_subclass_may_take_it_from_a_mixin(check):
    base = "class Base:\n    def load(self): ...\n    def save(self): ...\n    def keep(self): ...\n"
    others = "class Stored:\n    def save(self): ...\nclass Cached(Stored): ...\nclass File:\n    def load(self): ...\n"
    page = "from base import Base\nfrom others import Cached\nclass Page(Base): ...\nclass Note(Cached, Page): ...\n"
    page += "def copy(page: Base):\n    page.load()\n    page.save()\n"
    edit = {"base.py": "class Base:\n    def keep(self): ...\n"}
    results = check({"base.py": base, "others.py": others, "page.py": page}, edit)
    assert found(results) == {"`Base.load` was removed but is still used": ["page.py:6"]}


def test_a_member_is_gone_if_only_prose_still_names_it(check):
    lib = 'class Page:\n    "Pages load lazily."\n    made = ["save"]\n'
    files = {"lib.py": f"{lib}    def load(self): ...\n    def save(self): ...\n"}
    files["use.py"] = "from lib import Page\nPage().load()\nPage().save()\n"
    assert list(found(check(files, {"lib.py": lib})).values()) == [["use.py:2"]]


def test_a_member_may_be_generated_only_by_its_own_class_and_its_parents(check):
    lib = "from absent import register\n@register\nclass Other: ...\n"
    lib += "class Made:\n    def fill(self, k):\n        setattr(self, k, 1)\n"
    lib += "class Page:\n    def load(self): ...\n    a = 1\nclass Note(Made):\n    def save(self): ...\n    a = 1\n"
    files = {"lib.py": lib, "use.py": "from lib import Note, Page\nPage().load()\nNote().save()\n"}
    edited = lib.replace("    def load(self): ...\n", "").replace("    def save(self): ...\n", "")
    assert list(found(check(files, {"lib.py": edited})).values()) == [["use.py:2"]]


def test_a_member_is_gone_if_a_new_parent_cannot_supply_it(check):
    files = {
        "base.py": "class Base: ...\n",
        "made.py": "class Made:\n    def fill(self, k):\n        setattr(self, k, 1)\n",
    }
    files["lib.py"] = "from base import Base\nfrom made import Made\nclass Page:\n    size = 1\n    kind = 1\n"
    files["use.py"] = "from lib import Page\nPage().size\n"
    for parent, expected in (("Base", [["use.py:2"]]), ("Made", [])):
        results = check(files, {"lib.py": ("Page:\n    size = 1", f"Page({parent}):")})
        assert list(found(results).values()) == expected


def test_a_member_is_missed_whatever_its_name_unless_the_error_is_expected(check):
    lib = "class Page(metaclass=type):\n    def next(self): ...\n    def shown(self) -> bool: ...\n"
    use = "from lib import Page\nfrom pytest import raises\npage = Page()\npage.shown()\n"
    use += "".join(f"with raises({error}):\n    page.next()\n" for error in ("ValueError", "Exception", "error"))
    use += "try:\n    page.next()\nexcept AttributeError:\n    pass\nelse:\n    page.next()\n"
    edited = lib.replace("next", "advance").replace("    def shown", "    @property\n    def shown")
    assert found(check({"lib.py": lib, "use.py": use}, {"lib.py": edited})) == {
        "A call to `Page.shown` no longer fits its signature": ["use.py:4"],
        "`Page.next` was renamed but is still used": ["use.py:6", "use.py:16"],
    }
    assert not found(check({"lib.py": lib, "use.py": use}, {"lib.py": ("next", "async_next")}))


def test_a_star_import_is_followed_unless_it_leaves_the_repository(check):
    files = {
        "shop/__init__.py": "from .cart import *\nfrom .tax import *\n",
        "shop/cart.py": "def total(): ...\n",
        "shop/tax.py": "from .base import *\ndef rate(): ...\n",
        "shop/base.py": "",
        "compat.py": "from absent import *\ndef wrap(): ...\n",
        "app.py": "from shop import total\nfrom shop import rate\nfrom compat import wrap\nrate()\n",
    }
    edits = {"shop/__init__.py": ("from .cart import *\n", ""), "shop/tax.py": ("def rate(): ...\n", "")}
    assert found(check(files, edits | {"compat.py": ("def wrap(): ...\n", "")})) == {
        "`total` was removed but is still used": ["app.py:1"],
        "`rate` was removed but is still used": ["app.py:2", "app.py:4"],
    }


def test_a_checker_overrules_tracing_only_where_it_finds_nothing(work, tmp_path):
    lib = "def send(text): ...\ndef load(path): ...\n"
    never = "import sys\nfrom lib import load\nif sys.version_info < (3, 0):\n    load(1)\n"
    files = {"lib.py": lib, "use.py": "from lib import send\nsend(1)\n", "old.py": never}
    change = work.change(files, {"lib.py": lib.replace("):", ", more):")})
    traced = gather_context(work.repo, change, Settings(), 300_000, focus=())

    results = check_change(work.repo, change, Settings(), Host(tmp_path / "data"), traced)

    assert [finding.file for finding in traced.findings] == ["use.py", "old.py"]
    assert (results.findings, results.gaps) == ([traced.findings[0]], [])


def test_a_compiler_overrules_tracing_only_on_the_lines_that_it_builds(work, tmp_path):
    names = ("glued_name", "plain_name", "other_build", "skipped_body", "yacc_output")
    files = {"lib.c": "".join(f"int {name}(void) {{ return 1; }}\n" for name in names)}
    files["make.h"] = "#define MAKE(a) static int a##_name(void) { return 2; }\nMAKE(glued)\n"
    files |= {f"{name}.c": f'#include "make.h"\nint f(void) {{ return {name}(); }}\n' for name in names}
    files["other_build.c"] = f"#ifdef _WIN32\n{files['other_build.c']}#endif\n"
    files["yacc_output.c"] = f'#line 9 "grammar.y"\n{files["yacc_output.c"]}'
    files["skipped_body.c"] = files["skipped_body.c"].replace("f(void)", "f(absent_type *a)")
    change = work.change(files, {"lib.c": ""})
    traced = gather_context(work.repo, change, Settings(), 300_000, focus=())

    results = check_change(work.repo, change, Settings(), Host(tmp_path / "data"), traced)

    assert len(traced.findings) == 5
    assert [finding.file for finding in results.findings] == [f"{name}.c" for name in names[1:]]


def test_ty_takes_no_configuration_link_or_ignored_file_from_the_change(check, work, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "private.py").write_text("value = 'canary'\n")
    (work.path / "linked.py").symlink_to(outside / "private.py")
    config = f'[tool.ty.environment]\nextra-paths = ["{outside}"]\n[tool.ty.rules]\nmissing-argument = "ignore"\n'
    script = "# /// script\n" + "".join(f"# {line}\n" for line in config.splitlines()) + "# ///\n"
    calls = "".join(f"import {name}\nsend({name}.value)\n" for name in ("private", "linked", "hidden"))
    files = {"lib.py": "def send(text):\n    pass\n", "pyproject.toml": config, "hidden.py": "value = 'canary'\n"}
    files["use.py"] = f"{script}from lib import send\n{calls}"
    results = check(files, {"lib.py": ("text", "text: int, to")}, ignore=("hidden.py",))
    assert [len(places) for places in found(results).values()] == [3]
    assert not results.evidence  # Had it read a value, its type would not fit.


def test_evidence_leaves_out_dependencies_and_the_values_of_constants(check):
    use = 'from lib import send\nfrom conf import password\nsend(password)\nsend("shown")\n'
    files = {"lib.py": "def send(text):\n    pass\n", "conf.py": 'password = "canary"\n', "use.py": use}
    imports = "import requests.auth\nimport lib.gone\nfrom .absent import name\n"
    results = check(files, {"lib.py": ("text", "text: int"), "use.py": use + imports})
    messages = {error.line: error.message for error in results.evidence}
    assert list(messages) == [3, 4, 6, 7]
    assert "canary" not in messages[3]
    assert '"shown"' in messages[4]


def test_a_checker_that_is_out_of_time_says_so(check):
    files = {"lib.py": "def send(text):\n    pass\n", "use.py": "from lib import send\nsend(1)\n"}
    results = check(files, {"lib.py": ("text", "text, to")}, deadline=0)
    assert (results.findings, results.gaps) == ([], ["Python, because ty took longer than 60 s."])
