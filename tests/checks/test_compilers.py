"""The real checkers of TypeScript, Go, C, C++ and Java. Tracing is left out, so each finding is a checker's."""

import pytest

from tests.checks.results import found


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

    harmless = check(files, {"lib.ts": ("a: string", "a: string, b?: number")}, needs="tsc")
    assert (harmless.findings, harmless.gaps) == ([], results.gaps)

    (gap,) = check(files, {"lib.ts": ("a: string) {}", "a: string, b: number) {}\nf(")}, needs="tsc").gaps
    assert "stopped before it checked any types" in gap


def test_a_new_field_is_not_blamed_for_a_call_to_its_constructor(check):
    before = "export class Cart {\n  constructor() {}\n}\nnew Cart();\n"
    after = "export class Cart {\n  size: number;\n  constructor() {}\n}\nnew Cart(1);\n"
    results = check({"cart.ts": before}, {"cart.ts": after}, needs="tsc")
    assert (results.findings, [error.line for error in results.evidence]) == ([], [5])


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


def test_a_go_method_is_gone_unless_a_dependency_or_another_build_may_have_it(check):
    types = 'package lib\n\nimport (\n\t"sync"\n\t"example.invalid/absent"\n)\n\n'
    types += "type Cart struct{ sync.Mutex }\ntype Wrap struct{ absent.Base }\ntype Shelf struct{}\n"
    types += "func (Shelf) Empty() {}\nfunc (Shelf) Flush() {}\n"
    files = {
        "go.mod": "module shop\n",
        "lib/types.go": types,
        "lib/gone.go": "package lib\nfunc (*Cart) Empty() {}\nfunc (*Cart) Load() {}\nfunc (Wrap) Flush() {}\n",
        "lib/native.go": 'package lib\nimport "C"\nfunc (*Cart) Load() {}\n',
        "lib/use.go": "package lib\nfunc f(c *Cart, w Wrap) {\nc.Empty()\nc.Load()\nw.Flush()\n}\n",
    }
    results = check(files, {"lib/gone.go": "package lib\n"}, needs="gopls")
    assert found(results) == {"`Cart.Empty` was removed but is still used": ["lib/use.go:3"]}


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
