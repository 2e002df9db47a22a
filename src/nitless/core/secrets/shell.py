"""Tell commands from values in a shell assignment, so that a mask does not hide code."""

import re
from collections.abc import Iterator

from nitless.core.secrets.known import MASK

# A command substitution. Its content must start like a command, since a generated password may hold `$(` or backticks.
SUBSTITUTION = re.compile(
    r"""\$\((?=\ ?[a-z./$<][\w./-]*+[ )|;])(?>[^()]|\([^()]*+\))*+\)?
      | `(?=\ ?[a-z./$][\w./-]*+[ `|;])[^`]*+`""",
    re.VERBOSE,
)
_WORD = re.compile(
    rf"""(?>{SUBSTITUTION.pattern} | "(?>{SUBSTITUTION.pattern}|\\.|[^"\\])*+"? | '[^']*+'? | \\. | [^\s;])*+""",
    re.VERBOSE,
)
_NEXT_ASSIGNMENT = re.compile(r"[\s;]+(?:export\s+)?\w+=")
_USUAL_COMMAND = re.compile(
    r"[\s;&|]*(?:(?:(?:ba|z)?sh|curl|wget|eval|exec|source|\.|sudo|rm|python3?|node|np[mx]|git) |\./|/(?:usr/)?bin/)"
)
_PROGRAM = re.compile(r"[\s;&|]+[a-z./]")
# Programs that are run for their output, with arguments that may be plain words.
_PRINTING_PROGRAM = re.compile(r"(?:cat|echo|printf|pass|op|vault|openssl|pwgen|aws|az|gcloud|gh|kubectl|docker) ")
_SWITCHES = ("0", "1", "true", "false", MASK)


def is_usual_command(text: str) -> bool:
    return bool(_USUAL_COMMAND.match(text))


def is_plain_words(text: str) -> bool:
    """Whether text in backticks is more likely a passphrase than a command."""
    is_words = re.fullmatch(r"\w[\w!'-]*+(?> \w[\w!'-]*+)++", text)
    return bool(is_words) and not (is_usual_command(text) or _PRINTING_PROGRAM.match(text))


def literal_parts(word: str) -> Iterator[tuple[int, int]]:
    """The spans of a value that lie outside its command substitutions."""
    start = 0
    for command in () if word.startswith("'") else SUBSTITUTION.finditer(word):
        if word[start : command.start()].strip('" '):
            yield start, command.start()
        start = command.end()
    if word[start:].strip('" '):
        yield start, len(word)


def commands_only(text: str, *, is_script: bool) -> str:
    """Masks the values in what follows `NAME=`. Outside a script, words after a space may be more of the value."""
    safe, offset = "", 0
    while word := _WORD.match(text, offset):
        safe, offset = safe + _masked(word[0]), word.end()
        if not (following := _NEXT_ASSIGNMENT.match(text, offset)):
            break
        safe, offset = safe + following[0], following.end()
    rest, comment, _ = text[offset:].partition(" #")
    follows_a_switch = word and word[0] in _SWITCHES and _PROGRAM.match(rest)
    if rest.strip() and (is_script or follows_a_switch or is_usual_command(rest)):
        return safe + rest + (f" # {MASK}" if comment else "")
    return _masked(text)


def _masked(word: str) -> str:
    parts, offset = [], 0
    for start, end in literal_parts(word):
        parts += [word[offset:start], MASK]
        offset = end
    return "".join(parts) + word[offset:]
