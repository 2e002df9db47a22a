"""The real checkers, on small projects. Tracing is left out, so that each finding here is a checker's."""

import pytest
from msgspec.structs import replace

from nitless.checks.checkers.install import archives_here, install
from nitless.checks.checkers.process import Host
from nitless.checks.checkers.run import check_change
from nitless.config.settings import Settings
from nitless.context.gather import gather_context
from nitless.review.type_checks import may_break_users
from tests.analysis.changes import context_of
from tests.programs import cache_folder


@pytest.fixture
def check(work, tmp_path):
    def run(before, edits, needs="", ignore=(), **host):
        after = {path: before[path].replace(*edit) if isinstance(edit, tuple) else edit for path, edit in edits.items()}
        folder = cache_folder() / "checkers" if needs else tmp_path / "data"
        for archive in archives_here().get(needs, ()):
            install(archive, folder / "tools")
        change = work.change(before, after, ignore)
        settings = Settings(ignore=ignore)
        context = replace(gather_context(work.repo, change, settings, 300_000, focus=()), findings=())
        return check_change(work.repo, change, settings, Host(folder, **host), context)

    return run


def found(results):
    return {f.title: [f.place, *(f"{site.file}:{site.line}" for site in f.sites)] for f in results.findings}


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
    names = ("glued_name", "plain_name", "other_build")
    files = {"lib.c": "".join(f"int {name}(void) {{ return 1; }}\n" for name in names)}
    files["make.h"] = "#define MAKE(a) static int a##_name(void) { return 2; }\nMAKE(glued)\n"
    files |= {f"{name}.c": f'#include "make.h"\nint f(void) {{ return {name}(); }}\n' for name in names}
    files["other_build.c"] = f"#ifdef _WIN32\n{files['other_build.c']}#endif\n"
    change = work.change(files, {"lib.c": ""})
    traced = gather_context(work.repo, change, Settings(), 300_000, focus=())

    results = check_change(work.repo, change, Settings(), Host(tmp_path / "data"), traced)

    assert len(traced.findings) == 3
    assert [finding.file for finding in results.findings] == ["plain_name.c", "other_build.c"]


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


def test_typescript_follows_aliases_in_the_tree_only(check, tmp_path):
    (tmp_path / "private.ts").write_text("export const value = 'canary' as const;\n")
    paths = f'"@/*": ["src/*"], "private": ["{tmp_path}/private.ts"],'
    files = {
        "tsconfig.json": '{ // Ours\n"compilerOptions": {"baseUrl": ".", "types": ["node"], "paths": {' + paths + "}}}",
        "src/lib.ts": "export function send(text: string) {}\nexport interface Options {\n  size: number;\n}\n",
        "src/use.ts": "import { send as go, Options } from '@/lib';\ngo('a');\nconst o: Options = { size: 1 };\n",
        "src/leak.ts": "import { send } from '@/lib';\nimport { value } from 'private';\nsend(value);\n",
        "src/loose.js": "import { send } from './lib';\nsend('a');\n",
    }
    edited = files["src/lib.ts"].replace("string", "number").replace("size: number;", "size: number;\n  name: string;")
    results = check(files, {"src/lib.ts": edited}, needs="tsc")
    assert found(results) == {
        "A use of `send` no longer fits its type": ["src/use.ts:2"],
        "`Options.name` is now required but is not supplied": ["src/use.ts:3"],
    }
    assert ([error.path for error in results.evidence], results.gaps) == (["src/loose.js"], [])


def test_typescript_does_not_miss_a_name_that_a_dependency_may_supply(check):
    lib = "import { Base } from 'absent';\nexport interface Page extends Base {\n  size: number;\n}\n"
    lib += "const expect = require('chai').expect;\nfunction own() {}\n"
    uses = "export const size = (page: Page) => page.size;\nexpect(VERSION);\nown();\n"
    files = {"lib.ts": lib + uses, "globals.d.ts": "declare const VERSION: string;\n"}
    edits = {"lib.ts": lib.partition("  size")[0] + "}\n" + uses, "globals.d.ts": ""}
    results = check(files, edits, needs="tsc")
    assert found(results) == {"`own` was removed but is still used": ["lib.ts:6"]}
    assert [error.line for error in results.evidence] == [4, 5, 5]


def test_a_project_that_may_use_a_release_is_not_broken(check):
    use = "import { send } from 'lib';\nsend('a');\n"
    files = {"package.json": '{"name": "lib", "version": "2.0.0"}', "src/index.ts": "export function send(a) {}\n"}
    for folder, version in {"site": "^2.0.0", "cli": "workspace:^2.0.0", "examples/one": "*"}.items():
        files[f"{folder}/package.json"] = f'{{"dependencies": {{"lib": "{version}"}}}}'
        files |= {f"{folder}/tsconfig.json": "{}", f"{folder}/use.ts": use}
    results = check(files, {"src/index.ts": ("(a)", "(a: string, b: string)")}, needs="tsc")
    assert found(results) == {"A call to `send` no longer fits its signature": ["cli/use.ts:2"]}


def test_typescript_that_stops_at_a_syntax_error_has_not_found_nothing(check):
    use = "import { send } from './lib';\nsend('a');\n"
    files = {"lib.ts": "export function send(a: string) {}\n", "use.ts": use, "flow.js": f"{use}type A = 1;\n"}
    results = check(files, {"lib.ts": ("a: string", "a: string, b: number")}, needs="tsc")
    assert list(found(results).values()) == [["use.ts:2"]]
    assert results.gaps == ["1 file that tsc left, such as flow.js."]

    (gap,) = check(files, {"lib.ts": ("a: string) {}", "a: string, b: number) {}\nf(")}, needs="tsc").gaps
    assert "stopped before it checked any types" in gap


def test_go_needs_no_dependency_and_sees_the_modules_that_are_tied_to_it(check):
    use = 'package app\n\nimport (\n\t"example.invalid/absent"\n\t"example.invalid/shop/v2/lib"\n)\n\n'
    use += "func Run(carts []lib.Cart) {\n\tabsent.Start()\n\tcarts[0].Add(\n1,\n)\n}\n"
    files = {
        "go.work": "go 1.99\n\nuse (\n\t./shop\n\t./listed\n)\n",
        "shop/go.mod": "module example.invalid/shop/v2\n\ngo 1.99\n\nrequire example.invalid/absent v1.0.0\n",
        "shop/lib/lib.go": "package lib\n\ntype Cart struct{}\n\nfunc (c Cart) Add(n int) {}\n",
        "shop/app/app.go": use,
        "shop/app/tagged.go": "//go:build rare\n\n" + use,
        "listed/go.mod": "module listed\n",
        "replaced/go.mod": "module replaced\n\nreplace example.invalid/shop/v2 v2.0.0 => ../shop\n",
        "pinned/go.mod": "module pinned\n\n// replace example.invalid/shop/v2 => ../shop\n",
    }
    files |= {f"{module}/app.go": use for module in ("listed", "replaced", "pinned")}
    results = check(files, {"shop/lib/lib.go": ("n int", "n, m int")}, needs="gopls")
    places = [f"{folder}/app.go:10" for folder in ("listed", "replaced", "shop/app")]
    assert found(results) == {"A call to `Cart.Add` no longer fits its signature": places}
    assert results.gaps == ["1 file that gopls left, such as shop/app/tagged.go."]


@pytest.mark.parametrize("ending", ["c", "cc"])
def test_a_compiler_passes_absent_headers_and_cannot_read_outside(check, tmp_path, ending):
    (tmp_path / "private.h").write_text("int value;\n")
    call = "#include <lib.h>\nint f() { return send_it(1); }\n"
    files = {
        "include/lib.h": "int send_it(int a);\n",
        f"src/use.{ending}": '#include <stddef.h>\n#include "config.h"\n' + call,
        f"src/leak.{ending}": f'#include "{tmp_path}/private.h"\n' + call,
    }
    results = check(files, {"include/lib.h": ("int a", "int a, int b")})
    assert found(results) == {"A call to `send_it` no longer fits its signature": [f"src/use.{ending}:4"]}
    assert [gap.rpartition(" ")[2] for gap in results.gaps] == [f"src/leak.{ending}."]


def test_a_prototype_that_is_left_behind_is_reported_unless_the_build_writes_it(check):
    files = {f"{name}.h": f"int {name}(int a);\n" for name in ("send_it", "load_it")}
    files["load_it.h"] += "/* Generated from lib.c. */\n"
    files["lib.c"] = '#include "send_it.h"\n#include "load_it.h"\nint send_it(int a) {}\nint load_it(int a) {}\n'
    results = check(files, {"lib.c": ("int a", "int a, int b")})
    assert found(results) == {"A use of `send_it` no longer fits its type": ["send_it.h:1"]}


def test_an_argument_of_another_type_is_certain_only_if_the_compiler_knows_the_type(check):
    files = {"lib.hpp": "struct Size {};\nvoid send_it(int a);\nvoid load_it(int *a);\n"}
    files["use.cc"] = '#include "lib.hpp"\nvoid f(int *p) {\n  send_it(1);\n  load_it(p);\n}\n'
    edited = files["lib.hpp"].replace("int a", "Size a").replace("int *a", "Absent a")
    assert found(check(files, {"lib.hpp": edited})) == {"A use of `send_it` no longer fits its type": ["use.cc:3"]}


def test_a_global_that_is_declared_anew_with_an_absent_type_is_not_gone(check):
    body = "void f(void) {\n%s  bundle = 0;\n}\n"
    results = check({"a.c": "static int bundle;\n" + body % ""}, {"a.c": body % "  struct { Absent bundle; };\n"})
    assert not results.findings


def test_a_name_that_another_build_or_the_system_may_define_is_not_gone(check):
    header = "int open_pipe(void);\nint close_pipe(void);\n#ifndef HAVE_IT\nint safe_copy(void);\n#endif\n"
    files = {"a.h": header, "win.h": "#ifdef HAVE_WIN\n#define open_pipe() 1\n#endif\n"}
    files["b.c"] = '#include "a.h"\n#include "win.h"\nint f(void) {\nopen_pipe();\nsafe_copy();\nclose_pipe();\n}\n'
    results = check(files, {"a.h": ""})
    assert found(results) == {"`close_pipe` was removed but is still used": ["b.c:6"]}
    assert [error.line for error in results.evidence] == [4, 5]


def test_a_static_function_is_not_blamed_in_another_file(check):
    files = {"a.c": "static void done(int a) {}\n", "h.h": "typedef void (*cb)(int);\n"}
    files["b.c"] = '#include "h.h"\nvoid f(cb done) { done(1); }\n'
    results = check(files, {"a.c": ("int a", "int a, int b"), "h.h": ("(int)", "(int, int)")})
    assert "a.c" not in [finding.cause.file for finding in results.findings]


def test_java_is_checked_though_an_import_is_absent(check):
    cart = "package shop;\npublic class Cart {\n    public void add(int n) {}\n    public void old() {}\n}\n"
    use = "package app;\nimport absent.Thing;\nclass App {\nvoid run(shop.Cart c) {\n\t\tc.add(1);\n\t\tc.old();\n}}\n"
    files = {"src/shop/Cart.java": cart, "src/app/App.java": use}
    edited = cart.replace("int n", "String n").replace("    public void old() {}\n", "")
    follow_on = "class More extends Thing { @Override void f() { inherited(); } }\n"
    results = check(files, {"src/shop/Cart.java": edited, "src/app/App.java": use + follow_on})
    assert results.evidence == []
    assert found(results) == {
        "A call to `Cart.add` no longer fits its signature": ["src/app/App.java:5"],
        "`Cart.old` was removed but is still used": ["src/app/App.java:6"],
    }
