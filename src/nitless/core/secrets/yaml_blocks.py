"""Find the lines of YAML block values, as under `password: |`. Lines may start with a number and a diff's sign."""

import re
from collections.abc import Callable, Iterator

from nitless.core.secrets.known import MASK

_NUMBER = r"(?:\S{1,300}?[:-]\d++[:-]|(?:old )?[ \t]*+\d++[+:| \t-]?)"
_BLOCK_SIGN = re.compile(r":[ \t]++[|>][\d+-]{0,2}[ \t]*+(?:#.{0,200})?\r?\n")
_KEY = re.compile(rf"""(?P<number>{_NUMBER})?(?P<indent>[+-]?[ \t]*+(?:- ++)?)["']?(?P<name>[\w.-]++)["']?""")
_ROW = r"(?P<indent>[+-]?[ \t]*+)(?P<value>[^\r\n]*+)\r?\n?"
_PLAIN_ROW, _NUMBERED_ROW = re.compile(_ROW), re.compile(_NUMBER + _ROW)
# YAML inside a string or a comment ends there, and code follows.
_END_OF_TEXT = re.compile(r"""\"{3}|'{3}|^(?:`|\*/)(?:[\s;,)`]|$)""")
_LONGEST_KEY_LINE = 500
_TEXT_ROW = re.compile(r"""([+ -][ \t]++)(?!-\s|#|["']?[\w./-]++["']?:(?:\s|$))\S.*""")


def block_lines(text: str, is_wanted: Callable[[str], bool]) -> Iterator[tuple[int, int]]:
    """The span of each line of the values whose key is wanted."""
    offset = 0
    while sign := _BLOCK_SIGN.search(text, offset):
        offset = sign.end()
        before = text[max(sign.start() - _LONGEST_KEY_LINE, 0) : sign.start()]
        key = _KEY.fullmatch(before.rpartition("\n")[2].removeprefix("\ufeff"))
        if not key or not is_wanted(key["name"]):
            continue
        pattern = _NUMBERED_ROW if key["number"] else _PLAIN_ROW
        while (row := pattern.match(text, offset)) and row[0]:
            if row["value"]:
                if len(row["indent"]) <= len(key["indent"]) or row[0].startswith("---"):
                    break
                if _END_OF_TEXT.search(row["value"]):
                    break
                yield row.span("value")
            offset = row.end()


def without_opening_block(hunk: str, path: str) -> str:
    """Masks the block value that a hunk of a YAML file starts in. Its key is above the hunk, so it may be a secret."""
    if not path.lower().endswith((".yml", ".yaml")):
        return hunk
    rows = hunk.split("\n")
    for index, row in enumerate(rows):
        if text := _TEXT_ROW.match(row):
            rows[index] = text[1] + MASK
        elif row[1:].strip() and not row.startswith("@@"):
            break
    return "\n".join(rows)
