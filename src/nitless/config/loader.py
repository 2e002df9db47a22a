"""Read settings from files, variables and flags into any struct that is declared like `Settings`."""

import difflib
import functools
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, get_args

import msgspec
from msgspec import Struct, inspect

from nitless.config.toml_lines import statements
from nitless.core.errors import UsageError
from nitless.core.text import clip

MAX_FILE_BYTES = 2**20
MAX_KEY_DEPTH = 32
_MAX_PROBLEMS = 20
# The TOML parser's time and memory grow with the square of a dotted key's length.
_DEEP_KEY = re.compile(rf"""(?:\.[ \t]*+(?:[\w-]++|"(?>[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{MAX_KEY_DEPTH}}}""")
_BOOLEANS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}

Values = dict[str, Any]


class SettingInfo(Struct, frozen=True):
    """One setting as its struct declares it."""

    name: str
    annotation: Any
    default: Any
    about: str
    extra: dict[str, Any]

    @property
    def reach(self) -> str:
        return str(self.extra.get("reach", "never"))

    @property
    def shape(self) -> inspect.Type:
        """The type, without `Meta` annotations and without `None`."""
        shape = inspect.type_info(self.annotation)
        while isinstance(shape, inspect.Metadata | inspect.UnionType):
            shape = shape.type if isinstance(shape, inspect.Metadata) else shape.types[0]
        return shape

    @property
    def choices(self) -> list[str]:
        """The allowed values of a `Literal` setting. Unlike `shape`, this keeps their declared order."""
        return list(_literals(self.annotation))


@functools.cache
def declared_settings(kind: type[Struct]) -> dict[str, SettingInfo]:
    found = {}
    for field in msgspec.structs.fields(kind):
        meta = next((arg for arg in reversed(get_args(field.type)) if isinstance(arg, msgspec.Meta)), msgspec.Meta())
        default = field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
        found[field.name] = SettingInfo(field.name, field.type, default, meta.description or "", meta.extra or {})
    return found


def _literals(annotation: Any) -> Iterator[str]:
    for arg in get_args(annotation):
        yield from [arg] if isinstance(arg, str) else _literals(arg)


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(word, list(choices), n=1, cutoff=0.5)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def is_too_costly(text: str) -> bool:
    """Whether the text is too large or too deeply nested to give to the TOML parser."""
    return len(text) > MAX_FILE_BYTES or bool(_DEEP_KEY.search(text))


def parse_toml(text: str, source: str) -> Values:
    if len(text) > MAX_FILE_BYTES:
        raise UsageError(f"{source} is larger than 1 MB. Make it smaller.")
    if deep := _DEEP_KEY.search(text):
        line = text.count("\n", 0, deep.start()) + 1
        raise UsageError(f"{source}, line {line}, has a key of more than {MAX_KEY_DEPTH} parts. Remove it.")
    try:
        return tomllib.loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        raise UsageError(_syntax_error(text, source, error)) from error


def _syntax_error(text: str, source: str, error: Exception) -> str:
    what, _, place = str(error).partition(" (at ")
    if "\0" in text:
        return f"{source}, line 1, is not valid TOML: it looks like UTF-16. Save it as UTF-8."
    if found := re.match(r"line (\d+)", place):
        line = int(found[1])
    else:  # The parser ran to the end, looking for a closing quote or bracket.
        line = max((statement.line for statement in statements(text)), default=1)
    hint = "Correct that line, and save the file as UTF-8."
    if what.startswith("Cannot overwrite"):
        what, hint = "a key is set twice", "Keep one."
    elif re.search("Unescaped|hex value", what):
        hint = "Write a path with /, or put the text in 'single quotes'."
    return f"{source}, line {line}, is not valid TOML: {what}. {hint}"


def read_toml(path: Path) -> Values:
    try:
        return parse_toml(path.read_text(encoding="utf-8"), str(path))
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8. Save it as UTF-8.") from error
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from error


def check_values(kind: type[Struct], raw: Mapping[str, Any]) -> tuple[Values, dict[str, str]]:
    """Returns the valid values, and an error message for each invalid one, by its key as written."""
    settings = declared_settings(kind)
    values, problems = {}, dict[str, str]()
    for key, value in raw.items():
        name = plain_key(key)
        if name not in settings:
            if len(problems) >= _MAX_PROBLEMS:
                continue
            hint = did_you_mean(name, settings) or " See the table of settings."
            if isinstance(value, dict) and value.keys() & settings.keys():
                hint = f" Remove the [{clip(key, 60)}] line: settings sit at the top level."
            problems[key] = f"unknown key {clip(key, 60)!r}.{hint}"
        elif name in values:
            problems[key] = f"{name} is set twice. Keep one."
        else:
            try:
                values[name] = convert(settings[name], value, name)
            except UsageError as error:
                problems[key] = str(error)
    return values, problems


def from_mapping(kind: type[Struct], raw: Mapping[str, Any], source: str) -> Values:
    values, problems = check_values(kind, raw)
    if problems:
        raise UsageError(" ".join(f"{source}: {problem}" for problem in problems.values()))
    return values


def from_variables(kind: type[Struct], env: Mapping[str, str], prefix: str = "NITLESS_") -> Values:
    """An empty variable empties a list, and leaves any other setting alone."""
    values = {}
    for name, setting in declared_settings(kind).items():
        variable = prefix + name.upper()
        if variable in env and (env[variable].strip() or isinstance(setting.shape, inspect.VarTupleType)):
            values[name] = convert(setting, env[variable], variable)
    return values


def convert(setting: SettingInfo, value: Any, where: str) -> Any:
    shape = setting.shape
    if isinstance(value, str) and re.search(r"[\ud800-\udfff]", value):
        raise UsageError(f"{where} is not UTF-8. Write it in UTF-8.")
    try:
        plain = _from_text(setting, value.strip()) if isinstance(value, str) else value
        if isinstance(shape, inspect.VarTupleType) and isinstance(plain, list):
            plain = [_normalise_table(item, shape.item_type) for item in plain]
        return msgspec.convert(plain, setting.annotation, strict=not isinstance(value, str))
    except (msgspec.MsgspecError, RecursionError) as error:
        shown = "its value" if setting.reach == "secret" else clip(repr(value), 60)
        if isinstance(shape, inspect.LiteralType):
            hint = f"Use one of: {', '.join(setting.choices)}.{did_you_mean(str(value), setting.choices)}"
        elif isinstance(shape, inspect.BoolType):
            hint = "Use true or false."
        else:
            hint = re.sub(r"`| \| null", "", f"{error}.").replace("$", setting.name)
        raise UsageError(f"{where} cannot be {shown}. {hint}") from error


def plain_key(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def _normalise_table(item: Any, shape: inspect.Type) -> Any:
    """Normalise the keys of a table in a list, and accept a single string where a list is expected."""
    if isinstance(shape, inspect.UnionType):  # A string or a table.
        shape = shape.types[-1]
    if not (isinstance(item, dict) and isinstance(shape, inspect.StructType)):
        return item
    lists = {field.name for field in shape.fields if isinstance(field.type, inspect.VarTupleType)}
    table = {plain_key(key): value for key, value in item.items()}
    return {key: [value] if key in lists and isinstance(value, str) else value for key, value in table.items()}


def _from_text(setting: SettingInfo, text: str) -> Any:
    match setting.shape:
        case inspect.BoolType():
            return _BOOLEANS.get(text.lower(), text)
        case inspect.LiteralType():
            return text.lower() or setting.default
        case inspect.DictType() | inspect.StructType():
            return msgspec.json.decode(text)
        case inspect.VarTupleType() if re.match(r'\[\s*["{\]]', text):
            return msgspec.json.decode(text)
        case inspect.VarTupleType():
            separator = r"\n" if setting.extra.get("split") == "lines" else r"[\n,]"
            text = text.lower() if isinstance(setting.shape.item_type, inspect.LiteralType) else text
            return [item.strip() for item in re.split(separator, text) if item.strip()]
        case inspect.StrType():
            return text or (None if setting.default is None else "")
        case _:
            return text.lower() or setting.default


def secret_settings(kind: type[Struct], values: Mapping[str, Any]) -> Iterator[str]:
    for name, setting in declared_settings(kind).items():
        if setting.reach == "secret" and (value := values.get(name)):
            yield from value.values() if isinstance(value, dict) else [value]
