"""What a model is shown of notebooks, line endings, reformats and moves."""

import json

import pytest

from nitless.context.layout.numbered_lines import describe, diff_rows
from nitless.context.readable.formatting import without_formatting
from nitless.core.change import FileDiff, Hunk, Line
from nitless.core.notebooks import cell_lines
from tests.fakes.model import calls, finding, findings
from tests.pull_stories import open_pull, ours, push


def function(name, body="total += item"):
    end = "    print('done')\n    return total\n"
    return f"def {name}(items):\n    total = 0\n    for item in items:\n        {body}\n{end}"


def shown(path, old, new):
    """The heading, and the rows that are shown as edits."""
    lines = [Line("-", text, number, None) for number, text in enumerate(old.split("\n")[:-1], 1)]
    lines += [Line("+", text, None, number) for number, text in enumerate(new.split("\n")[:-1], 1)]
    file = FileDiff(path, path, "modified", "a", "b", "100644", "100644", (Hunk(1, 1, tuple(lines)),))
    file = without_formatting(file, old, new)
    return describe(file), [row for row in diff_rows(file) if row.split(" ")[0].endswith(("+", "old"))]


A, B = function("first"), function("second")
GO = "package a\n\nfunc a() int {\n\treturn f(1, 2)\n}\n", "\n// B is b.\nfunc b() {\n\tg()\n}\n"


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("a.py", A.replace("\n", "\r\n"), A),
        ("a.yml", "a:\n  b: 1\n", "a:\r\n  b: 1\r\n"),
        ("a.py", A, A.replace("    ", "  ").replace("'done'", '\n"done",\n')),
        ("a.py", A + B, B + "\n" + A),
        ("a.go", GO[0] + GO[1], "package a\n" + GO[1] + GO[0][10:].replace("1, 2", "\n1,\n2,\n")),
        ("a.ts", "f('a', {b:1});\n", 'f(\n  "a",\n  { b: 1 },\n);\n'),
        ("a.json", '{"a": [1, 2]}\n', '{\n "a": [\n  1,\n  2\n ]\n}\n'),
    ],
)
def test_a_change_of_layout_alone_is_one_line(path, old, new):
    heading, rows = shown(path, old, new)
    assert (heading.endswith("nothing else changed"), rows) == (True, [])


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("a.py", A, A.replace("    return", "        return")),
        ("a.py", "a = 'x y'\n", "a = 'x  y'\n"),
        ("a.py", 'a = """\nx\n"""\n', 'a = """\n  x\n"""\n'),
        ("a.py", "a = (1,)\n", "a = (1)\n"),
        ("a.py", "check()\nwrite()\n", "write()\ncheck()\n"),
        ("a.py", f"@route\n{A}@route\n{B}", f"@route\n{B}@route\n{A}"),
        ("a.py", A + function("first", "pass"), function("first", "pass") + A),
        ("a.js", "function f() {\n  return g()\n}\n", "function f() {\n  return\n  g()\n}\n"),
        ("a.js", "a = `x\ny`\n", "a = `x\n  y`\n"),
        ("a.js", "a = [1, 2,]\n", "a = [1, 2,,]\n"),
        ("a.jsx", "a = <p><b/> <i/></p>\n", "a = <p><b/><i/></p>\n"),
        ("a.c", "#define F(x) x\n", "#define F (x) x\n"),
        ("a.rs", "fn f() { g((1,)); }\n", "fn f() { g((1)); }\n"),
        ("a.go", "package a\nvar a = `x y`\n", "package a\nvar a = `x  y`\n"),
        ("a.go", 'package a\n// #include <a.h>\nimport "C"\n', 'package a\n// #include <a.h>\n\nimport "C"\n'),
        ("a.rb", "a = <<X\nb\nX\n", "a = <<X\n  b\nX\n"),
        ("a.cs", 'class A { string a = @"x\ny"; }\n', 'class A { string a = @"x\r\ny"; }\r\n'),
        ("a.json", '{"a": "1"}\n', '{"a": 1}\n'),
        ("a.yml", "a:\n  b: 1\n", "a:\nb: 1\n"),
        ("Makefile", "a:\n\tb\n", "a:\n    b\n"),
        ("a.sh", "cd a\n", "cd a\r\n"),
        ("a.py", "#!/bin/python\n" + A, "#!/bin/python\r\n" + A),
    ],
)
def test_what_could_change_behaviour_is_shown(path, old, new):
    assert shown(path, old, new)[1]


def test_a_real_edit_is_shown_among_layout_changes():
    old = (A + B).replace("'done'", " 'done' ").replace("\n", "\r\n")
    heading, rows = shown("a.py", old, A + function("second", "total -= item"))
    assert rows == ["old 10-         total += item", "10+         total -= item"]
    assert "line endings changed from CRLF to LF" in heading


def notebook(*source, image="A"):
    cell = {"cell_type": "code", "metadata": {}, "outputs": [{"data": {"image/png": image * 3000}}], "source": source}
    return json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4}, indent=1)


def test_a_notebook_on_one_line_still_has_its_cells():
    text = json.dumps(json.loads(notebook("a = ", "1\nb = 2\n", "c = 3")))
    assert cell_lines(text) == [(1, "# %% code cell"), (1, "a = 1"), (1, "b = 2"), (1, "c = 3")]
    assert cell_lines(text[:-1]) is None


async def test_a_review_reads_cells_and_a_move_once_and_comments_on_the_notebooks_line(github, work, model, post):
    block = "".join(f"step_{number}()\n" for number in range(12))
    base = {
        "n.ipynb": notebook("rows = []\n"),
        "old.py": f"{block}keep = 1\n",
        "new.py": "x = 1\n",
        "w.md": "a\r\nb\r\n",
    }
    pr = open_pull(github, work, base)
    code = 'mean = sum(rows["a"]) / len(rows)'
    edited = notebook("rows = []\n", code, image="B")
    push(pr, {"n.ipynb": edited, "old.py": "keep = 1\n", "new.py": f"x = 1\n{block}", "w.md": "a\nb\n"})
    model.will(calls("read_file", path="n.ipynb"), findings(finding("n.ipynb", 2, code, replacement="mean = 0")))

    report = await post(pr)

    line = next(number for number, text in enumerate(edited.split("\n"), 1) if "mean" in text)
    prompt, [found], [comment] = model.requests[-1].text, report.findings, ours(pr)
    assert (f"{line}+ {code}" in prompt, "AAAA" in prompt or "BBBB" in prompt) == (True, False)
    assert f"\n{line} {code}" in prompt  # The look-up.
    assert (prompt.count("step_7()"), "moved, unchanged, to new.py:2" in prompt) == (1, True)
    assert "w.md" in prompt and "CRLF to LF on 2 lines, nothing else changed" in prompt
    assert (report.status, found.line, found.quote, "```suggestion" in comment.body) == ("complete", line, code, False)
