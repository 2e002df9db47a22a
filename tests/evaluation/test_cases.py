import json

import pytest

from nitless.core.errors import UsageError
from nitless.evaluation.cases import Case, Label, read_cases

LABEL = {"path": "src/a.py", "line": 3, "text": "Divides by zéro"}
ONE = {"base": "b1", "head": "h1", "labels": [LABEL], "language": "Python"}
TWO = {"base": "b2", "head": "h2", "labels": []}
LINES = f"{json.dumps(ONE, ensure_ascii=False)}\n{json.dumps(TWO)}\n"
LOOSE = {"Base": " b1 ", "HEAD": "h1", "title": None, "Labels": [LABEL | {"path": ".\\src\\a.py", "line": "3"}]}


def read(tmp_path, content):
    file = tmp_path / "cases.jsonl"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_cases(file)


@pytest.mark.parametrize(
    "content",
    [
        LINES,
        "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
        LINES.rstrip(),
        LINES + "\ufeff" + LINES,
        json.dumps([ONE, TWO], indent=2),
        json.dumps(ONE, indent=2) + ",\n" + json.dumps(TWO, indent=2),
        json.dumps([LOOSE, TWO]),
        json.dumps([ONE, TWO | {"\ud800": 1}]),
    ],
    ids=["clean", "windows", "no last newline", "joined twice", "array", "pretty", "loose", "half a character"],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, content):
    assert read(tmp_path, content) == [
        Case(base="b1", head="h1", labels=(Label("src/a.py", 3, text="Divides by zéro"),)),
        Case(base="b2", head="h2", labels=()),
    ]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("\n", "holds no change"),
        (LINES.encode("utf-16"), "Save it as UTF-8"),
        (LINES + '\n{"base": oops}', "line 4: this is not valid JSON"),
        ("[" * 100_000, "line 1: this is not valid JSON"),
        (LINES + json.dumps({"base": "b", "head": "h", "lables": []}), "line 3: .*missing required field labels"),
        (json.dumps([TWO, ONE | {"labels": [LABEL | {"line": 0}]}]), r"entry 2: .*labels\[0\].line"),
        (LINES + json.dumps(ONE | {"labels": []}), "line 3: h1 is listed twice"),
    ],
    ids=range(7),
)
def test_a_bad_file_names_the_place_and_a_hint(tmp_path, content, words):
    with pytest.raises(UsageError, match=words):
        read(tmp_path, content)
