import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nitless.analysis.languages.table import LANGUAGES
from nitless.analysis.syntax import trial_parse
from nitless.analysis.syntax.modules import read_imports
from nitless.analysis.syntax.outline import definitions, parse_errors

SAMPLES = {
    "a.py": ("X = 1\n@d\nclass A:\n    f: int\n    def m(self):\n        local = 1\n", "X A A.f A.m"),
    "a.js": ("const f = () => 1\nclass A { x = 1; m() { let local } }\n", "f A A.x A.m"),
    "a.ts": ("export interface I { p: 1; m(): void }\nenum E { A }\ntype T = 1\n", "I I.p I.m E E.A T"),
    "a.go": ("package p\nconst A, B = 1, 2\ntype S struct{ x int }\nfunc (s *S) M() {}\n", "A B S S.x S.M"),
    "a.rs": ("struct S { x: u8 }\nimpl<T> Tr for S<T> { fn m(&self) {} }\nenum E { A }\n", "S S.x S.m E E.A"),
    "a.java": ("class A { int x, y; A() {} class B { void m() {} } }\n", "A A.x A.y A.A A.B A.B.m"),
    "a.kt": ("class A(val x: Int) {\n  fun m() {}\n}\nval y = 1\n", "A A.A A.x A.m y"),
    "a.c": ("#define M 1\ntypedef struct { int x; } t;\nenum e { X };\nchar **f(void);\n", "M t t.x e X f"),
    "a.h": ("namespace n {\nclass A { int m(); };\nint A::m() { return 1; }\n}\n", "A A.m A.m"),
    "a.cs": ("namespace N;\nclass A { int x; int P { get; } void M() {} }\n", "A A.x A.P A.M"),
    "a.rb": ("module M\n  X = 1\n  def self.ok?\n  end\nend\n", "M M.X M.ok?"),
    "a.php": ("<?php\nclass A { const X = 1; private $p; function m() {} }\n", "A A.X A.p A.m"),
    "a.swift": ("class A {\n  var x = 1\n  init() {}\n  func m() {}\n}\n", "A A.x A.init A.m"),
}


@pytest.mark.parametrize("path", SAMPLES)
def test_definitions_are_found_with_their_owners(path):
    text, names = SAMPLES[path]

    assert [found.qualified for found in definitions(path, text)] == names.split()
    assert parse_errors(path, text) == 0


def test_a_definition_spans_its_decorators_and_body():
    (found,) = definitions("a.py", "# é\n@cache\ndef f(\n    a,\n):\n    # Why.\n    return a\n\n")

    assert (found.start, found.line, found.end, found.header) == (2, 3, 7, "@cache def f( a, ):")


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.py", "def f():\nreturn 1\n"),
        ("a.py", "a = 1\n  b = 2\n"),
        ("a.c", "int f() { return 1 }"),
        ("a.go", "func ("),
    ],
)
def test_broken_code_has_parse_errors(path, text):
    assert parse_errors(path, text) > 0


def test_an_unknown_language_has_no_outline():
    assert (definitions("a.tcl", "proc f {} {}"), parse_errors("Makefile", "{")) == ([], None)


def test_deep_nesting_does_not_overflow_the_stack():
    assert definitions("a.java", "class A {\n" * 3000 + "}\n" * 3000)
    assert parse_errors("a.py", "(\n" * 3000 + ")\n" * 3000) > 0


WORDS = re.split(" ", "class def fn func fun import use from as A b self ( ) { } < > , : ; = . * \" ' # / \n \r é \0")


@given(st.sampled_from(LANGUAGES), st.lists(st.sampled_from(WORDS), max_size=40))
def test_any_text_gives_lines_inside_the_file(language, words):
    path, text = f"a.{language.extensions.split()[0]}", " ".join(words)
    last = text.count("\n") + 1

    assert all(1 <= found.start <= found.line <= found.end <= last for found in definitions(path, text))
    assert all(1 <= found.line <= last for found in read_imports(path, text))


def test_code_that_stalls_the_parser_is_given_up_and_the_next_file_is_parsed(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(trial_parse, "CPU_SECONDS", 0.2)
        assert parse_errors("a.rs", "fn f(a: (u8,)\n" + "? {}\n" * 100_000) is None
    assert len(definitions("a.rs", "fn grüße() {}\n" * 3000)) == 3000
