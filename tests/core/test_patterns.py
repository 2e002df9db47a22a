"""Before 3.11.5, as on Debian 12, Python matches `(?:ab)*+` wrongly: it keeps the `a` of a round that fails.

`(?>ab)*+` means the same, and is right on every version.
"""

import ast
import re
from pathlib import Path

import pytest

import nitless

POSSESSIVE_END = r"\)(?:[*+?]|\{[^ ()]*\})\+"
TOKEN = re.compile(rf"\\.|\[\^?\]?(?:\\.|[^]\\])*\]|\(\?>|\(|{POSSESSIVE_END}|\)")


def repeats_a_plain_group(pattern):
    opened = []
    for token in TOKEN.findall(pattern):
        if token.startswith("("):
            opened.append(token)
        elif token.startswith(")") and opened and opened.pop() == "(" and token != ")":
            return True
    return False


def strings(source):
    """Each field of an f-string reads as `1`."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.JoinedStr):
            yield node.lineno, "".join(part.value if isinstance(part, ast.Constant) else "1" for part in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.lineno, node.value


@pytest.mark.parametrize("pattern", ["(?:ab)*+", "(ab)?+", r"(?>(?:[)]\)){1,9}+)"])
def test_a_possessive_repeat_of_a_plain_group_is_noticed(pattern):
    assert repeats_a_plain_group(pattern)


def test_each_group_that_is_repeated_possessively_is_atomic():
    found = [
        f"{path}:{line}"
        for path in Path(nitless.__file__).parent.rglob("*.py")
        if re.search(POSSESSIVE_END, source := path.read_text())
        for line, text in strings(source)
        if repeats_a_plain_group(text)
    ]

    assert found == []
