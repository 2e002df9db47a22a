from pathlib import Path

from nitless.checks.checkers.checker import Job
from nitless.checks.checkers.languages.c import C_COMPILER
from nitless.checks.diagnostics import Diagnostic, new_diagnostics


def test_an_old_error_is_followed_through_a_rename_moved_lines_and_a_new_message(work):
    lines = [f"line {number}\n" for number in range(1, 41)]
    edited = ["new\n", "new\n", *lines[:19], "edited\n", *lines[20:]]
    change = work.change({"old.py": "".join(lines)}, {"old.py": None, "new.py": "".join(edited)})
    base = [Diagnostic("old.py", line, "Not an int", "type") for line in (2, 12, 20, 40)]
    old = [Diagnostic("new.py", line, "Not a str", "type") for line in (4, 14, 42)]
    old.append(Diagnostic("new.py", 22, "Not an int", "type"))
    new = [Diagnostic("new.py", 12, "Not an int", "type"), Diagnostic("new.py", 14, "Too few", "call")]
    assert new_diagnostics(base, [*old, *new], change.files) == new


def test_quoted_source_with_an_endless_number_is_no_error():
    output = f"a.c:1:2: warning: #warning b.c:{'9' * 5000}:1: error: no\na.c:3:4: error: yes\n"
    assert C_COMPILER.parse(output) == [Diagnostic("a.c", 3, "yes", column=4)]


def test_a_name_is_found_after_a_very_long_word():
    error = Diagnostic("a.c", 3, f"too few arguments to function '{'t' * 200_000} share(int)'")
    assert C_COMPILER.classify(error) == ("call", "share")


def test_an_included_name_that_no_file_can_have_gets_no_stub(tmp_path):
    (tmp_path / "a.c").write_text(f'#include "a.{"h" * 300}"\n#include "b.h"\n')
    folders = dict.fromkeys(("tree", "scratch", "cache"), tmp_path)
    C_COMPILER.command(Job(program=Path("gcc"), project="", files=["a.c"], paths=["a.c"], **folders))
    assert [stub.name for stub in (tmp_path / "stubs").iterdir()] == ["b.h"]
