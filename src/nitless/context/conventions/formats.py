"""Parse the rule formats of Cursor, Copilot, CodeRabbit and nitless. Many real files are not valid YAML."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice, takewhile

from nitless.config.layers import REPO_FILE
from nitless.config.loader import check_values, parse_toml, plain_key
from nitless.config.settings import Rule, Settings
from nitless.core.errors import UsageError
from nitless.core.ignore import matcher
from nitless.core.text import printable

_MAX_GLOBS = 200
_MAX_GLOB_CHARS = 4000
_MAX_YAML_CHARS = 100_000  # The parser is slow.
_FRONT_MATTER = re.compile(r"---[ \t]*\n((?:.*\n)*?)---[ \t]*(?:\n|\Z)\s*")
_KEY = re.compile(r"^[ \t]*[\"']?([\w-]+)[\"']?[ \t]*:(?!\S*/)", re.MULTILINE)
_COMMENT = re.compile(r"(?:^|[ \t])#.*", re.MULTILINE)
_GLOB = re.compile(r"(?:\{(?:[^{}\n]|\{[^{}\n]*\})*\}|[^,\n\"'])+")  # A comma in braces does not end a glob.
_CHOICES = re.compile(r"\{([^{}]*)\}|[@+]\(([^()]*)\)")
_CODE_BLOCK = re.compile(r"^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)", re.MULTILINE | re.DOTALL)
_CODE_SPAN = re.compile(r"`[^`\n]*`")
_IMPORT = re.compile(r"(?<![^\s(*])@([\w.~/][\w./@+-]*)")


def cursor_rule(text: str) -> Rule | None:
    """None for a rule that Cursor applies only on request."""
    fields, body = _front_matter(text)
    if fields.get("alwaysapply", "").strip("\"'").lower() == "true":
        return Rule("", body)
    globs = split_globs(fields.get("globs", ""))
    return Rule("", body, globs) if globs else None


def copilot_rule(text: str) -> Rule | None:
    """None for instructions that apply to no path, or not to reviews."""
    fields, body = _front_matter(text)
    globs = split_globs(fields.get("applyto", ""))
    return Rule("", body, globs) if globs and "code-review" not in fields.get("excludeagent", "") else None


def coderabbit_rules(text: str) -> list[Rule]:
    """Raises UsageError."""
    if "path_instructions" not in text:
        return []
    entries = _yaml_entries(text)
    if entries is None and not (entries := list(_entries_by_line(text.partition("path_instructions")[2]))):
        raise UsageError("it is too large or not valid YAML, and no path instruction could be made out")
    return [Rule("", body.strip(), globs) for path, body in entries if body.strip() and (globs := split_globs(path))]


def nitless_rules(text: str) -> tuple[Rule, ...]:
    """Raises UsageError. Only `[[rules]]` count in a nested file."""
    raw = {key: value for key, value in parse_toml(text, REPO_FILE).items() if plain_key(key) == "rules"}
    values, problems = check_values(Settings, raw)
    if problems:
        raise UsageError(" ".join(problems.values()))
    return tuple(values.get("rules", ()))


def imports(text: str) -> list[str]:
    """What `@path` names outside code. Much of it is no file, such as a login or a package."""
    prose = _CODE_SPAN.sub("", _CODE_BLOCK.sub("", text))
    return list(dict.fromkeys(name.rstrip(".") for name in _IMPORT.findall(prose)))


def split_globs(value: str) -> tuple[str, ...]:
    """From a list in YAML or JSON, or patterns between commas, quoted or not."""
    value = value[:_MAX_GLOB_CHARS].strip().lstrip("|>")
    if value.startswith("[") and value.endswith("]"):
        value = value[1:-1]
    pieces = (piece.strip().removeprefix("- ").strip() for piece in _GLOB.findall(value))
    return tuple(piece for piece in pieces if piece not in ("", "-", "null", "~"))


def matches_any(globs: Sequence[str], paths: Sequence[str]) -> bool:
    """As in `.gitignore`, with `{a,b}` too. Raises UsageError."""
    expanded = islice((each for glob in globs for each in _expand(glob)), _MAX_GLOBS)
    patterns = [re.sub(r"^(!?)\./", r"\1/", pattern) for pattern in expanded]
    if all(pattern.startswith("!") for pattern in patterns):
        patterns.insert(0, "**")
    return any(map(matcher(patterns), paths))


def _expand(glob: str) -> Iterator[str]:
    pending = [glob]
    while pending:
        glob = pending.pop()
        if found := _CHOICES.search(glob):
            choices = found[1].split(",") if found[1] is not None else found[2].split("|")
            pending += (glob[: found.start()] + choice.strip() + glob[found.end() :] for choice in choices)
        else:
            yield glob


def _front_matter(text: str) -> tuple[dict[str, str], str]:
    """Raw values by lower-case key, and the body. Cursor may put an empty block before the one that was written."""
    fields: dict[str, str] = {}
    while (found := _FRONT_MATTER.match(text)) and (pieces := _KEY.split(_COMMENT.sub("", found[1]))[1:]):
        for key, value in zip(pieces[::2], pieces[1::2], strict=True):
            if fields.get(key.lower(), "") in ("", "false"):
                fields[key.lower()] = value.strip()
        text = text[found.end() :]
    return fields, text


def _yaml_entries(text: str) -> list[tuple[str, str]] | None:
    import yaml  # Slow to import, and few repositories need it.

    found: object = None
    if len(text) <= _MAX_YAML_CHARS:
        # The last two come from a bad `\U` escape.
        with suppress(yaml.YAMLError, RecursionError, ValueError, OverflowError):
            found = yaml.load(text, yaml.BaseLoader)  # This loader builds only strings, lists and dicts.
    if found is None:
        return None
    for key in ("reviews", "path_instructions"):
        found = found.get(key, found) if isinstance(found, dict) else None
    entries = [entry for entry in found if isinstance(entry, dict)] if isinstance(found, list) else []
    return [(_joined(entry.get("path")), _joined(entry.get("instructions"))) for entry in entries[:_MAX_GLOBS]]


def _joined(value: object) -> str:
    items = value if isinstance(value, list) else [value]
    return "\n".join(dict.fromkeys(printable(item) for item in items if isinstance(item, str)))


def _entries_by_line(text: str) -> Iterator[tuple[str, str]]:
    """For invalid YAML: the `path` and `instructions` of each list item, told apart by indentation alone."""
    items = re.split(r"^( *- +)(?=(?:path|instructions):)", text.expandtabs(2), maxsplit=_MAX_GLOBS, flags=re.MULTILINE)
    for dash, rest in zip(items[1::2], items[2::2], strict=True):
        item = _indented(" " * len(dash) + rest, dash.index("-") + 1)
        pieces = re.split(r"^ *(path|instructions):[ |>+-]*", item, maxsplit=2, flags=re.MULTILINE)
        fields = dict(zip(pieces[1::2], pieces[2::2], strict=True))
        body = textwrap.dedent(fields.get("instructions", "")).strip().strip("\"'")
        yield _COMMENT.sub("", fields.get("path", "")), body


def _indented(text: str, depth: int) -> str:
    return "\n".join(takewhile(lambda line: not line[:depth].strip(), text.split("\n")))
