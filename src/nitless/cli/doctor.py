"""`nitless doctor`: try each credential, permission and setting, and say how to fix what fails."""

import asyncio
import difflib
import os
import re
import shutil
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click
import httpx2
from msgspec import Struct
from msgspec.structs import replace

from nitless.chat.diagnosis import diagnose_chat
from nitless.checks.checkers.checker import CheckerFailed
from nitless.checks.checkers.languages import CHECKERS
from nitless.checks.checkers.process import Host
from nitless.cli.options import terminal_layers
from nitless.cli.serve import config_option, server_extra
from nitless.config.layers import REPO_FILE, RepoFileError
from nitless.config.loader import declared_settings
from nitless.config.settings import Settings
from nitless.core.errors import NitlessError, NotFound, UsageError, describe_error
from nitless.core.events import Topic
from nitless.core.pulls import Diagnosis, RepoRef
from nitless.core.text import clip, printable, squeeze
from nitless.forges.connect import connect
from nitless.forges.kinds import KINDS
from nitless.forges.protocols import Inbox, Notification
from nitless.git.local import open_clone
from nitless.git.repo import run_git
from nitless.llm.budget import Budget
from nitless.llm.client import ModelClient
from nitless.llm.endpoint import require_endpoint
from nitless.llm.messages import Message, ModelRequest
from nitless.llm.price_list import SET_PRICES
from nitless.net.client import new_client
from nitless.net.retry import RetryPolicy
from nitless.policy.triggers import RepoConfig
from nitless.publish.target_check import REQUIRE_CHECKS
from nitless.sandbox.choose import diagnose
from nitless.service.config import ALL_SETTINGS, Config, ForgeConfig, load_config

if TYPE_CHECKING:
    from nitless.service.state import Service

_COLOURS = {"ok": "green", "note": "yellow", "FAIL": "red"}
_MIN_FREE_BYTES = 2**30
_MIN_GIT_VERSION = (2, 38)


class DoctorLine(Struct, frozen=True):
    """One line of the doctor's output."""

    level: Literal["ok", "note", "FAIL"]
    text: str


class DoctorSetup(Struct, frozen=True):
    """What the doctor tests. `settings` are the service's if one is set up, else those of a review in this folder."""

    config: Config
    repo_config: Callable[[RepoRef], Awaitable[RepoConfig]]
    settings: Settings
    repo: RepoRef | None
    is_service: bool
    http: httpx2.AsyncClient


@click.command("doctor")
@click.argument("url", required=False, metavar="[REPOSITORY_URL]")
@config_option
def command(url: str | None, config_file: Path | None) -> int:
    """Test the model, tokens, permissions and sandbox. It asks the model for one word, and changes nothing."""
    return asyncio.run(_run_doctor(url, config_file))


async def _run_doctor(url: str | None, config_file: Path | None) -> int:
    config = load_config(config_file, dict(os.environ))
    is_service = bool(config_file or config.values.keys() - declared_settings(Settings).keys())
    origin, repo_file = _this_clone()
    async with new_client() as http:
        service, failures = await _deployment(config, http, is_needed=is_service)
        if service:
            config, is_service = service.config, True
        repo = config.repo_at(url or origin)
        if url and not repo:
            raise UsageError("That address is on no forge that has a token here. Set its URL and token variables.")

        async def repo_config(repo: RepoRef) -> RepoConfig:
            return await service.repo_config(repo) if service else config.repo_config(repo)

        layers = (await repo_config(repo or RepoRef("", ""))).layers if is_service else terminal_layers({})
        try:
            resolved = layers.resolve(None if is_service or url else repo_file)
            settings, lines = resolved.settings, [DoctorLine("note", text) for text in resolved.refusals]
        except RepoFileError as error:
            settings, lines = layers.operator, [DoctorLine("FAIL", text) for text in error.mistakes]
        for line in lines + _misspelt_variables() or [DoctorLine("ok", "all are valid")]:
            failures += _print_line("settings", line)
        setup = DoctorSetup(config, repo_config, settings, repo, is_service, http)
        for name, test in _TESTS.items():
            try:
                async for line in test(setup):
                    failures += _print_line(name, line)
            except (NitlessError, OSError) as error:
                failures += _print_line(name, DoctorLine("FAIL", describe_error(error)))
    return int(failures > 0)


async def _deployment(config: Config, http: httpx2.AsyncClient, *, is_needed: bool) -> tuple["Service | None", int]:
    """The service that has run here, if any, and the number of failures."""
    if not is_needed and not (config.data_folder / "nitless.db").exists():
        return None, 0
    try:
        with server_extra():
            from nitless.cli.deployment import existing_service
        service = await existing_service(config, http)
    except NitlessError as error:
        return None, _print_line("database", DoctorLine("FAIL", str(error)))
    _print_line("database", DoctorLine("ok", "answers" if service else "`nitless serve` will make its tables"))
    return service, 0


def _print_line(name: str, line: DoctorLine) -> bool:
    click.echo(f"{click.style(f'{line.level:4}', _COLOURS[line.level])}  {name:9} {squeeze(printable(line.text))}")
    return line.level == "FAIL"


def _this_clone() -> tuple[str, str | None]:
    with suppress(NitlessError, OSError), open_clone(Path()) as clone:
        file = clone.top / REPO_FILE
        return clone.remote_url("origin"), file.read_text("utf-8", "replace") if file.is_file() else None
    return "", None


def _misspelt_variables() -> list[DoctorLine]:
    known = {f"NITLESS_{name.upper()}" for kind in ALL_SETTINGS for name in declared_settings(kind)}
    known.add("NITLESS_DATA_DIR")
    unknown = [name for name in os.environ if name.startswith("NITLESS_") and name not in known]
    return [
        DoctorLine("FAIL", f"{name} is not a setting. Did you mean {nearest}?")
        for name in unknown
        if not re.fullmatch(r"NITLESS_\w+_WEBHOOK_SECRET", name)
        for nearest in difflib.get_close_matches(name, known, n=1, cutoff=0.88)
    ]


async def _git(_: DoctorSetup) -> AsyncIterator[DoctorLine]:
    if not shutil.which("git"):
        raise UsageError("git is not on the PATH. Install it.")
    version = run_git(["--version"], os.environ, cwd=Path()).stdout.decode()
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _MIN_GIT_VERSION:
        yield DoctorLine("note", f"{version} cannot find merge conflicts. Install 2.38 or newer.")
    else:
        yield DoctorLine("ok", version)


async def _folder(setup: DoctorSetup) -> AsyncIterator[DoctorLine]:
    folder = setup.config.data_folder
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()
    free = shutil.disk_usage(folder).free
    hint = "" if free >= _MIN_FREE_BYTES else " Make room, or move NITLESS_DATA_DIR."
    yield DoctorLine("note" if hint else "ok", f"{folder} has {free / 2**30:.1f} GB free.{hint}")


async def _model(setup: DoctorSetup) -> AsyncIterator[DoctorLine]:
    """Test each model without a fallback, which would hide that the first model is broken."""
    others = filter(None, [setup.settings.fallback_model, setup.settings.second_model])
    for model in dict.fromkeys((setup.settings.model, *others)):
        timeout = min(setup.settings.request_timeout_seconds, 120)
        settings = replace(setup.settings, model=model, fallback_model=None, request_timeout_seconds=timeout)
        endpoint = require_endpoint(settings, setup.config.env)
        client = ModelClient(endpoint, settings, Budget(settings.max_cost_usd), setup.http)
        question = Message("user", "Answer with the word: ready")
        await client.ask(ModelRequest(purpose="doctor", messages=(question,)), bool)
        yield DoctorLine("ok", f"{endpoint.model} at {endpoint.host} answers")
        if client.estimate_usd(1) is None and client.budget.attempts[-1].usd is None:
            yield DoctorLine(
                "note", f"Its price is unknown, so the caps count a high estimate. To end that, {SET_PRICES}."
            )


async def _forges(setup: DoctorSetup) -> AsyncIterator[DoctorLine]:
    if setup.settings.fail_on:
        yield DoctorLine("note", f"On GitHub or Gitea: {REQUIRE_CHECKS}")
    if not setup.config.forges:
        names = ", ".join(kind.token_variables[0] for kind in KINDS.values())
        yield DoctorLine("FAIL" if setup.is_service else "note", f"To review pull requests, set one of {names}.")
    for forge in setup.config.forges.values():
        try:
            async for line in _forge(setup, forge):
                yield DoctorLine(line.level, f"{forge.site}: {line.text}")
        except NitlessError as error:
            yield DoctorLine("FAIL", f"{forge.site}: {error}")


async def _forge(setup: DoctorSetup, forge_config: ForgeConfig) -> AsyncIterator[DoctorLine]:
    forge = connect(forge_config.kind, forge_config.site, forge_config.env, setup.http, RetryPolicy(longest_wait=3))
    repo = setup.repo if setup.repo and setup.repo.site == forge_config.site else None
    if setup.is_service:
        if not forge_config.webhook_secret:
            yield await _without_webhooks(forge.inbox if setup.config.service.poll_seconds else None)
        in_scope = [each for each in await forge.repositories() if (await setup.repo_config(each)).in_scope]
        if repo and not (await setup.repo_config(repo)).in_scope:
            yield DoctorLine(
                "note", f"{repo.name} is out of scope. To have it reviewed, add it to NITLESS_REPOSITORIES."
            )
        if in_scope:
            yield DoctorLine("ok", f"{len(in_scope)} in scope: {clip(', '.join(each.name for each in in_scope), 200)}")
        else:
            yield DoctorLine(
                "FAIL", "No repository is in scope. Set NITLESS_REPOSITORIES, and give the bot access to them."
            )
        repo = repo or next(iter(in_scope), None)
    for diagnosis in await forge.diagnose(repo):
        yield _line_for(diagnosis)
    if not repo:
        yield DoctorLine("note", "To test the permissions, pass a repository's URL.")


async def _without_webhooks(inbox: Inbox | None) -> DoctorLine:
    text = "Webhooks are off, so no review starts by itself. Set NITLESS_WEBHOOK_SECRET."
    if inbox is None:
        return DoctorLine("FAIL", text)
    try:
        await inbox.unread()
        with suppress(NotFound):  # There is no such notification, but the permission is checked first.
            await inbox.mark_read(Notification("0", Topic(repo=RepoRef("", ""), number=0, is_pull=False)))
    except NitlessError as error:
        return DoctorLine("FAIL", f"{text} Mentions cannot be polled either: {error}")
    return DoctorLine("note", f"{text} Until then, mentions are polled.")


async def _chat(setup: DoctorSetup) -> AsyncIterator[DoctorLine]:
    with server_extra():
        async for diagnosis in diagnose_chat(setup.config.values, setup.config.every_layer()):
            yield _line_for(diagnosis)


def _line_for(diagnosis: Diagnosis) -> DoctorLine:
    if diagnosis.problem:
        return DoctorLine("FAIL", f"{diagnosis.what}: {diagnosis.problem}")
    return DoctorLine("ok", diagnosis.what)


async def _sandbox(setup: DoctorSetup) -> AsyncIterator[DoctorLine]:
    settings = setup.settings
    backends = await diagnose(settings, setup.config.env)
    if working := next((each for each in backends if not each.problem), None):
        yield DoctorLine("ok", f"{working.backend} works")
        return
    is_needed = settings.checks or settings.prove or settings.engine != "builtin"
    yield DoctorLine("FAIL" if is_needed else "note", "None works. Checks and agent sessions need one; reviews do not.")
    for each in backends:
        yield DoctorLine("note", f"{each.backend}: {each.problem}")


async def _checkers(setup: DoctorSetup) -> AsyncIterator[DoctorLine]:
    host = Host(setup.config.data_folder)
    for checker in CHECKERS:
        try:
            yield DoctorLine("ok", f"{checker.language}: {host.program(checker)}")
        except CheckerFailed as error:
            yield DoctorLine("note", f"{checker.language}: {checker.name} {error}")


_TESTS: dict[str, Callable[[DoctorSetup], AsyncIterator[DoctorLine]]] = {
    "git": _git,
    "data": _folder,
    "model": _model,
    "forge": _forges,
    "chat": _chat,
    "sandbox": _sandbox,
    "checkers": _checkers,
}
