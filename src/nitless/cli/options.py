"""Flags that several commands share, and the settings that they add up to."""

import difflib
import logging
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TextIO, TypeVar

import click
import msgspec
from msgspec import Struct, inspect

from nitless.config.folders import user_config_file
from nitless.config.layers import SettingsLayers, overlay
from nitless.config.loader import SettingInfo, convert, declared_settings, from_mapping, from_variables, read_toml
from nitless.config.settings import Settings
from nitless.core.errors import UsageError
from nitless.core.text import printable

CommandFunction = TypeVar("CommandFunction", bound=Callable[..., Any])

log = logging.getLogger(__name__)

_METAVARS = {inspect.IntType: "N", inspect.FloatType: "N", inspect.VarTupleType: "LIST", inspect.DictType: "JSON"}


class TargetOptions(Struct, frozen=True):
    """The arguments that say what to review: a pull request's URL, or a repository, revisions and paths."""

    url: str | None
    repo: Path
    base: str | None
    head: str | None
    staged: bool
    paths: tuple[str, ...] = ()

    @classmethod
    def take(cls, flags: dict[str, Any]) -> "TargetOptions":
        names = flags.pop("names")
        url = next((name for name in names if "://" in name), None)
        if url and names[1:]:
            raise UsageError("Give one pull request's URL, or paths in a local repository, but not both.")
        revisions = {name: flags.pop(name) for name in ("repo", "base", "head", "staged")}
        target = cls(url, paths=() if url else names, **revisions)
        if target.url and (target.base or target.head or target.staged):
            raise UsageError("A pull request has its own base and head. Leave out --base, --head and --staged.")
        return target


def target_options(command: CommandFunction) -> CommandFunction:
    options = [
        click.argument("names", nargs=-1, metavar="[PR_URL | PATH...]"),
        click.option("--repo", type=click.Path(path_type=Path), default=".", help="The git repository; may be bare."),
        click.option("--base", metavar="REV", help="Compare with this. By default the default branch."),
        click.option("--head", metavar="REV", help="Review this commit. By default the work tree."),
        click.option("--staged", is_flag=True, help="Review what is about to be committed."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def setting_options(command: CommandFunction) -> CommandFunction:
    """A flag for each setting, and `--verbose`. Secrets have none, since arguments show in process lists."""
    for setting in reversed(declared_settings(Settings).values()):
        if setting.reach != "secret":
            command = _option(setting)(command)
    verbose = click.option(
        "-v",
        "--verbose",
        is_flag=True,
        expose_value=False,
        callback=lambda _context, _option, value: log_to(sys.stderr, verbose=value),
        help="Log each step.",
    )
    return verbose(command)


def terminal_layers(flags: Mapping[str, Any]) -> SettingsLayers:
    """`flags` are the values of `setting_options`."""
    settings, file = declared_settings(Settings), user_config_file()
    from_file = from_mapping(Settings, read_toml(file), str(file)) if file.exists() else {}
    from_flags = {
        name: convert(settings[name], "\n".join(value) if isinstance(value, tuple) else value, _flag(name))
        for name, value in flags.items()
        if value not in (None, ())
    }
    _warn_of_misspelt_variables()
    return SettingsLayers(from_file, overlay(from_variables(Settings, os.environ), from_flags))


def _option(setting: SettingInfo) -> Callable[[CommandFunction], CommandFunction]:
    flag, about = _flag(setting.name), setting.about.replace("`", "")
    if default := setting.default:
        about += f" [default: {msgspec.json.encode(default).decode()}]"
    match setting.shape:
        case inspect.BoolType():
            return click.option(f"{flag}/--no-{flag[2:]}", default=None, help=about)
        case inspect.LiteralType():
            return click.option(
                flag,
                metavar=f"[{'|'.join(setting.choices)}]",
                shell_complete=lambda _context, _option, typed: [c for c in setting.choices if c.startswith(typed)],
                help=about,
            )
        case shape:
            metavar = _METAVARS.get(type(shape), "TEXT")
            return click.option(flag, metavar=metavar, multiple=isinstance(default, tuple), help=about)


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _warn_of_misspelt_variables() -> None:
    """Only a warning, because the service reads other variables with the same prefix."""
    settings = declared_settings(Settings)
    for variable in os.environ:
        name = variable.lower().removeprefix("nitless_")
        if variable.startswith("NITLESS_") and name not in (*settings, "mode"):
            for nearest in difflib.get_close_matches(name, settings, n=1, cutoff=0.8):
                log.warning("%s is not a setting. Did you mean NITLESS_%s?", variable, nearest.upper())


class _PlainFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"nitless: {printable(super().format(record))}"


def log_to(stream: TextIO, *, verbose: bool) -> None:
    handler = logging.StreamHandler(stream)
    handler.setFormatter(_PlainFormatter())
    logger = logging.getLogger("nitless")
    logger.handlers = [handler]
    logger.setLevel(logging.INFO if verbose else logging.WARNING)
