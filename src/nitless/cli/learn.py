"""`nitless learn`"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from nitless.cli.options import setting_options, terminal_layers
from nitless.cli.progress import show_progress
from nitless.cli.serve import config_option, server_extra
from nitless.config.layers import REPO_FILE
from nitless.config.settings import Settings
from nitless.core.errors import UsageError
from nitless.core.report import Usage
from nitless.core.signals import run_until_stopped
from nitless.core.text import count, printable, squeeze
from nitless.forges.connect import connect, parse_repo_url
from nitless.git.local import open_clone
from nitless.learn.feedback import FeedbackReader, ReviewComment, StatedRule
from nitless.learn.proposals import LearnResult, exported, has_enough_feedback, propose_rules
from nitless.learn.rule_patch import rule_patch
from nitless.llm.budget import Budget
from nitless.llm.client import ModelClient
from nitless.llm.endpoint import choose_endpoint, require_endpoint
from nitless.net.client import new_client


@click.command("learn")
@click.argument("url", required=False, metavar="[REPOSITORY_URL]")
@click.option("--repo", type=click.Path(path_type=Path), default=".", help=f"The clone that holds {REPO_FILE}.")
@click.option("--pulls", type=click.IntRange(1, 500), default=30, show_default=True, help="Pull requests to read.")
@click.option("--service", is_flag=True, help="Take remembered rules from the service's database, not from comments.")
@config_option
@setting_options
def command(url: str | None, repo: Path, pulls: int, service: bool, config_file: Path | None, **flags: Any) -> int:
    """Propose rules from what people with write access said in reviews. The repository is by default `origin`.

    It prints a diff to .nitless.toml, and changes nothing. Save the diff, read it, and `git apply` it.
    """
    with open_clone(repo) as clone:
        if not clone.has_work_tree:
            raise UsageError(f"{repo} has no work tree to hold {REPO_FILE}. Run this in a checkout.")
        if not (url := url or clone.remote_url("origin")):
            raise UsageError("This clone has no remote named origin. Pass the repository's URL.")
        path, before = _read_repo_file(clone.top.resolve())
    resolved = terminal_layers(flags).resolve(before)
    stored = run_until_stopped(_stored_rules(url, config_file)) if service or config_file else None
    with show_progress() as progress:
        result = run_until_stopped(_learn(url, pulls, resolved.settings, stored, progress))
    outcome = "No rule to propose."
    if result.proposals:
        click.echo(rule_patch(path, before, result.proposals).encode(), nl=False)
        outcome = f"Proposed {count(len(result.proposals), 'rule')}. To accept, `git apply` the diff in the top folder."
    for line in (*result.notices, outcome):
        click.echo(squeeze(printable(line)), err=True)
    return 0


async def _stored_rules(url: str, config_file: Path | None) -> list[StatedRule]:
    with server_extra():
        from nitless.cli.deployment import require_service
        from nitless.service.config import load_config
        from nitless.store import remembered

    service = await require_service(load_config(config_file, dict(os.environ)))
    repo = service.config.repo_at(url) or parse_repo_url(url, os.environ)[1]
    return [StatedRule(row.rule, row.url) for row in await service.store.read(remembered.of_repository, repo)]


async def _learn(
    url: str, limit: int, settings: Settings, stored: list[StatedRule] | None, progress: Callable[[str], None]
) -> LearnResult:
    """Remembered rules are exported as they are, which needs no model."""
    budget = Budget(settings.max_cost_usd)
    kind, repo = parse_repo_url(url, os.environ)
    async with new_client() as http:
        forge = connect(kind, repo.site, os.environ, http)
        pulls = await forge.recent_pulls(repo, limit)
        found = await FeedbackReader(forge, repo, settings).on_pulls(pulls, progress)
        stated = [each for each in found if isinstance(each, StatedRule)] if stored is None else stored
        known, answers = exported(stated, settings.rules), [each for each in found if not isinstance(each, StatedRule)]
        comments = sum(isinstance(each, ReviewComment) for each in answers)
        read = (
            f"Read {count(len(pulls), 'pull request')} with {count(len(answers) - comments, 'answered finding')} "
            f"and {count(comments, 'review comment')}."
        )
        if not has_enough_feedback(answers):
            hint = "Reply to a finding with the reason that it is wrong, then run this again."
            return LearnResult(known, (read,) if known else (read, hint))
        if known and not choose_endpoint(settings, os.environ):
            return LearnResult(known, (read, "No model is set, so only remembered rules are proposed."))
        endpoint = require_endpoint(settings, os.environ)
        progress(f"Asking {endpoint.model}")
        rules = [*settings.rules, *(each.rule for each in known)]
        result = await propose_rules(answers, rules, ModelClient(endpoint, settings, budget, http))
    usd = Usage.of(budget.attempts).usd
    cost = "" if usd is None else f", for ${usd:.4f}"
    asked = f"Asked {endpoint.model} at {endpoint.host}{cost}."
    return LearnResult(known + result.proposals, (read, asked, *result.notices))


def _read_repo_file(top: Path) -> tuple[str, str | None]:
    """The settings file's path with symlinks resolved, and its text (None if missing) with line endings kept."""
    file = (top / REPO_FILE).resolve()
    if not file.is_relative_to(top):
        raise UsageError(f"{REPO_FILE} is a link that leaves the repository. Make it a file.")
    path = file.relative_to(top).as_posix()
    try:
        return path, file.read_bytes().decode()
    except FileNotFoundError:
        return path, None
    except UnicodeDecodeError as error:
        raise UsageError(f"{REPO_FILE} is not UTF-8. Save it as UTF-8.") from error
    except OSError as error:
        raise UsageError(f"{REPO_FILE} cannot be read: {error.strerror}.") from error
