"""Merge a repository's `.nitless.toml` with the operator's settings. It can tune reviews, but not loosen a limit."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from nitless.config.loader import Values, check_values, declared_settings, parse_toml, plain_key
from nitless.config.settings import USUAL_OUTPUT_TOKENS, Check, Rule, Settings
from nitless.config.toml_lines import KeyPath, lines_of_keys
from nitless.core.errors import UsageError
from nitless.core.finding import rank
from nitless.core.ignore import matcher
from nitless.core.text import clip

REPO_FILE = ".nitless.toml"
ADDITIVE = {"automations", *(name for name, setting in declared_settings(Settings).items() if setting.reach == "add")}
_APPROVAL_THRESHOLDS = ("block_on", "severity_threshold", "min_confidence")
_MAX_MISTAKES = 20
_NO_MODEL = ("model", "none")
# Valid as a pattern, but it matches nothing that was meant: `./a`, a Windows path, or bytes that were not UTF-8.
_MISTYPED_PATTERN = re.compile(r"^!?\.\.?/|\\[^\W_]|[\x00-\x1f\ufffd]")


class RepoFileError(UsageError):
    """Mistakes in a repository's file. None of it is used, since the broken part may be `ignore` or `fail_on`."""

    def __init__(self, *mistakes: str) -> None:
        super().__init__(" ".join(mistakes))
        self.mistakes = mistakes


class ResolvedSettings(Struct, frozen=True):
    """The settings with a repository's file applied. `refusals` has a message for each key that it may not set."""

    settings: Settings
    refusals: tuple[str, ...] = ()


class SettingsLayers(Struct, frozen=True):
    """The operator's values. The repository's file beats those `below`, and loses to those `above`."""

    below: Values = {}
    above: Values = {}

    @property
    def operator(self) -> Settings:
        """The settings without any repository file."""
        return _build_settings(self.below, self.above)

    def resolve(self, repo_file: str | None) -> ResolvedSettings:
        """Raises RepoFileError."""
        operator, text = self.operator, repo_file or ""
        try:
            raw = parse_toml(text, REPO_FILE)
        except UsageError as error:
            raise RepoFileError(str(error)) from error
        values, problems = check_values(Settings, raw)
        keys = {plain_key(key): key for key in raw if key not in problems}
        mistakes = [_locate_problem(key, raw[key], problem) for key, problem in problems.items()]
        if mistakes := mistakes + list(_bad_patterns(values, keys)):
            raise _error_with_lines(text, mistakes)
        allowed, refusals = {}, []
        for name, value in values.items():
            if why := _why_refused(name, value, operator):
                refusals.append(f"{REPO_FILE}: {name} was ignored, because {why}.")
            else:
                allowed[name] = value
        # The file's lists go first, so that a `!` pattern in them cannot undo one of the operator's.
        lists = {name: allowed.pop(name) for name in ADDITIVE & allowed.keys()}
        try:
            return ResolvedSettings(_build_settings(lists, self.below, allowed, self.above), tuple(refusals))
        except UsageError as error:  # The only possible cause: `block_on` is below `severity_threshold`.
            key = keys.get("block_on") or keys.get("severity_threshold", "")
            raise _error_with_lines(text, [((key,), str(error))]) from error


def _locate_problem(key: str, value: Any, problem: str) -> tuple[KeyPath, str]:
    """Find the key that a problem is about. In TOML, a key below `[[rules]]` belongs to that rule."""
    tables = value if plain_key(key) == "rules" and isinstance(value, list) else []
    for index, table in enumerate(tables):
        for field in table if isinstance(table, dict) else ():
            if plain_key(field) in declared_settings(Settings):
                return (key, index, field), f"{field} is below [[rules]]. Move it above the first [[rules]]."
            if plain_key(field) not in declared_settings(Rule):
                return (key, index, field), f"unknown key {clip(field, 60)!r}. A rule has name, text and paths."
    item = re.search(r"\[(\d+)\][.\w\[\]]*$", problem)  # As in "… at rules[1].paths."
    return (key, int(item[1])) if item else (key,), problem


def _bad_patterns(values: Values, keys: dict[str, str]) -> Iterator[tuple[KeyPath, str]]:
    lists: dict[KeyPath, tuple[str, ...]] = {(keys["ignore"],): values["ignore"]} if "ignore" in values else {}
    lists |= {(keys["rules"], index, "paths"): rule.paths for index, rule in enumerate(values.get("rules", ()))}
    checks = enumerate(values.get("checks", ()))
    lists |= {(keys["checks"], index, "paths"): check.paths for index, check in checks if isinstance(check, Check)}
    for key_path, patterns in lists.items():
        for index, pattern in enumerate(patterns):
            try:
                matcher([pattern])
            except UsageError as error:
                yield (*key_path, index), str(error)
                continue
            if _MISTYPED_PATTERN.search(pattern):
                hint = "Write it as in .gitignore, in UTF-8, with / between folders and no ./ in front."
                yield (*key_path, index), f"the pattern {clip(pattern, 60)!r} would miss its files. {hint}"


def _error_with_lines(text: str, mistakes: list[tuple[KeyPath, str]]) -> RepoFileError:
    lines = lines_of_keys(text)

    def line_of(key_path: KeyPath) -> int:
        return lines.get(key_path) or line_of(key_path[:-1]) if key_path else 1

    found = sorted((line_of(key_path), message) for key_path, message in mistakes)[:_MAX_MISTAKES]
    return RepoFileError(*(f"{REPO_FILE}, line {line}: {message}" for line, message in found))


def _why_refused(name: str, value: Any, operator: Settings) -> str | None:
    reach, current = declared_settings(Settings)[name].reach, getattr(operator, name)
    if reach in ("never", "secret"):
        return f"a repository may not set it; use NITLESS_{name.upper()}"
    if value == current:
        return None
    if name in operator.locked:
        return "the operator locked it"
    if name == "max_output_tokens":  # Unset, it depends on the model.
        current = current or USUAL_OUTPUT_TOKENS
    if reach == "lower" and current is not None and value > current:
        return f"a repository may only lower it from {current}"
    if reach == "pick" and value not in (operator.model, *operator.allowed_models) and (name, value) != _NO_MODEL:
        return "it is not among the operator's allowed_models"
    if operator.auto_approve and name in _APPROVAL_THRESHOLDS and rank(value) > rank(current):
        return "it would make approval easier"
    return None


def overlay(*layers: Values) -> Values:
    """Merge layers of settings. A later value wins, except that the lists in `ADDITIVE` are joined in order."""
    values: Values = {}
    for layer in layers:
        for name, value in layer.items():
            values[name] = (*values.get(name, ()), *value) if name in ADDITIVE else value
    return values


def _build_settings(*layers: Values) -> Settings:
    values = overlay(*layers)
    settings = Settings(**values)
    limited = (check for check in settings.checks if isinstance(check, Check))
    for globs in (settings.ignore, *(rule.paths for rule in settings.rules), *(check.paths for check in limited)):
        matcher(globs)
    if unknown := set(settings.locked) - declared_settings(Settings).keys():
        raise UsageError(f"locked names no setting: {', '.join(sorted(unknown))}. Check the spelling.")
    if rank(settings.block_on) >= rank(settings.severity_threshold):
        return settings
    if "block_on" in values:
        raise UsageError("block_on is below severity_threshold, so a hidden finding could block. Raise block_on.")
    return Settings(**values, block_on=settings.severity_threshold)
