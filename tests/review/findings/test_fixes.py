import pytest

from nitless.analysis.syntax import outline
from nitless.cli.fix import apply_fixes
from nitless.config.settings import Settings
from nitless.review.findings.fixes import apply_fix, checked_fix
from nitless.review.input import ReviewInput
from tests.findings import a_finding

PYTHON = "def mean(values):\n    total = sum(values)\n    return total / len(values)\n"
GUARDED = "    if not values:\n        return 0\n    return total / len(values)"


@pytest.mark.parametrize(
    "replacement",
    [
        GUARDED,
        GUARDED + "\n",
        GUARDED.lstrip(),
        "if not values:\n    return 0\nreturn total / len(values)",
        "    total = sum(values)\n" + GUARDED,
    ],
)
def test_a_fix_takes_the_files_indentation_and_loses_its_echoes(replacement):
    assert checked_fix("a.py", PYTHON, (3, 3), replacement) == GUARDED


def test_echoes_on_both_sides_are_trimmed():
    text = "// sum\nif (a) {\n  f();\n}\n"
    assert checked_fix("a.js", text, (2, 3), "// sum\nif (a && b) {\n  f();\n}") == "if (a && b) {\n  f();"


def test_a_closing_brace_that_the_fix_needs_is_no_echo():
    text = "function g(a) {\n  f();\n}\n"
    assert checked_fix("a.js", text, (2, 2), "  if (a) {\n    f();\n  }") == "  if (a) {\n    f();\n  }"


@pytest.mark.parametrize(
    "replacement", ["    return total / (len(values)", "    return total / len(values)", "    \u202ex"]
)
def test_a_fix_that_breaks_the_file_changes_nothing_or_hides_text_is_withheld(replacement):
    assert checked_fix("a.py", PYTHON, (3, 3), replacement) is None


def test_line_endings_and_the_byte_order_mark_survive():
    text = "\ufeffa = 1/0\r\nb = 2"
    fix = checked_fix("a.py", text, (1, 1), "z = 1\na = 1/z")
    assert apply_fix(text, (1, 1), fix) == "\ufeffz = 1\r\na = 1/z\r\nb = 2"
    assert apply_fix(text, (2, 2), "b = 3") == "\ufeffa = 1/0\r\nb = 3"


def test_a_file_that_cannot_be_written_loses_only_its_fix(work, monkeypatch):
    def refuse(*_):
        raise PermissionError(13, "Permission denied")

    change = work.change({}, {"a.py": "b = 1/0\n"})
    subject = ReviewInput(repo=work.repo, change=change, settings=Settings())
    monkeypatch.setattr("os.fsync", refuse)
    notes, problem = apply_fixes(work.path, subject, [a_finding(replacement="b = 1")])
    assert (notes, "Not fixed: a.py cannot be written: Permission denied." in problem) == ([], True)


def test_sixty_fixes_in_a_large_file_parse_its_text_a_few_times(monkeypatch):
    method = "    def mean_{}(self, values):\n        total = sum(values)\n        return total / len(values)\n\n"
    text = "".join(f"class Stats{n}:\n" + "".join(method.format(m) for m in range(5)) for n in range(100))
    parsed, parser = [], outline.SgRoot
    monkeypatch.setattr(outline, "SgRoot", lambda source, grammar: parsed.append(source) or parser(source, grammar))
    lines = [number for number, line in enumerate(text.split("\n"), 1) if "return" in line][::7][:60]

    assert all(checked_fix("a.py", text, (line, line), "return total / max(len(values), 1)") for line in lines)
    assert len("".join(parsed)) < 4 * len(text)
    assert checked_fix("a.py", text, (lines[9], lines[9]), "return max(total") is None
    assert checked_fix("a.py", text, (lines[9], lines[9]), "        return 0\nLIMIT = 1") is None  # Methods follow.
