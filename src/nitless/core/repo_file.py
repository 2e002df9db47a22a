"""Fit a repository's `.nitless.toml` between the operator's settings. It tunes reviews, and can widen nothing."""

from typing import Any

from msgspec import Struct

from nitless.core.errors import UsageError
from nitless.core.finding import rank
from nitless.core.ignore import matcher
from nitless.core.layers import Values, check_values, declared, parse_toml
from nitless.core.settings import Settings

REPO_FILE = ".nitless.toml"
_APPROVAL_BARS = ("block_on", "severity_threshold", "min_confidence")


class Resolved(Struct, frozen=True):
    """`mistakes` are keys that cannot be understood, `refusals` those that the file may not set."""

    settings: Settings
    mistakes: tuple[str, ...] = ()
    refusals: tuple[str, ...] = ()


class Layers(Struct, frozen=True):
    """The operator's values. The repository's file beats those `below`, and loses to those `above`."""

    below: Values = {}
    above: Values = {}

    @property
    def operator(self) -> Settings:
        return _combine(self.below, self.above)

    def resolve(self, repo_file: str | None) -> Resolved:
        operator = self.operator
        try:
            values, mistakes = check_values(Settings, parse_toml(repo_file or "", REPO_FILE), REPO_FILE)
        except UsageError as error:
            return Resolved(operator, (str(error),))
        allowed, refusals = {}, []
        for name, value in values.items():
            if why := _refusal(name, value, operator):
                refusals.append(f"{REPO_FILE}: {name} was ignored, because {why}.")
            else:
                allowed[name] = value
        settings, taken = operator, dict[str, Any]()
        # Key by key, so that one mistake loses no other key: `ignore` above all. `block_on` must fit the rest.
        for name, value in sorted(_unless_set(allowed, self.above).items(), key=lambda item: item[0] == "block_on"):
            try:
                settings = _combine(self.below, self.above, taken | {name: value})
                taken[name] = value
            except UsageError as error:
                mistakes.append(f"{REPO_FILE}: {name}: {error}")
        return Resolved(settings, tuple(mistakes), tuple(refusals))


def _refusal(name: str, value: Any, operator: Settings) -> str | None:
    reach, current = declared(Settings)[name].reach, getattr(operator, name)
    if reach in ("never", "secret"):
        return f"a repository may not set it; use NITLESS_{name.upper()}"
    if value == current:
        return None
    if name in operator.locked:
        return "the operator locked it"
    if reach == "lower" and current is not None and value > current:
        return f"a repository may only lower it from {current}"
    if reach == "pick" and value not in (operator.model, *operator.allowed_models):
        return "it is not among the operator's allowed_models"
    if operator.auto_approve and name in _APPROVAL_BARS and rank(value) > rank(current):
        return "it would make approval easier"
    return None


def _unless_set(values: Values, above: Values) -> Values:
    return {name: value for name, value in values.items() if name not in above or _grows(name)}


def _grows(name: str) -> bool:
    return declared(Settings)[name].reach == "add"


def overlay(*layers: Values) -> Values:
    """Later values win, except in lists that can only grow. There they go first, so a `!` undoes nothing."""
    values: Values = {}
    for layer in layers:
        for name, value in layer.items():
            values[name] = tuple(value) + values.get(name, ()) if _grows(name) else value
    return values


def _combine(*layers: Values) -> Settings:
    values = overlay(*layers)
    settings = Settings(**values)
    for globs in (settings.ignore, *(rule.paths for rule in settings.rules)):
        matcher(globs)
    if unknown := set(settings.locked) - declared(Settings).keys():
        raise UsageError(f"locked names no setting: {', '.join(sorted(unknown))}. Check the spelling.")
    if rank(settings.block_on) >= rank(settings.severity_threshold):
        return settings
    if "block_on" in values:
        raise UsageError("block_on is below severity_threshold, so a hidden finding could block. Raise block_on.")
    return Settings(**values, block_on=settings.severity_threshold)
