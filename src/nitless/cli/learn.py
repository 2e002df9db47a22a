"""`nitless learn`"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from msgspec import structs

from nitless.cli.options import setting_options, terminal_layers
from nitless.cli.progress import show_progress
from nitless.config.layers import REPO_FILE
from nitless.config.settings import Settings
from nitless.core.errors import UsageError
from nitless.core.report import Usage
from nitless.core.signals import run_until_stopped
from nitless.core.text import count, printable, squeeze
from nitless.forges.connect import connect, parse_repo_url
from nitless.git.local import open_clone
from nitless.learn.feedback import FeedbackReader
from nitless.learn.proposals import LearnResult, has_enough_feedback, propose_rules
from nitless.learn.rule_patch import rule_patch
from nitless.llm.budget import Budget
from nitless.llm.client import ModelClient
from nitless.llm.endpoint import require_endpoint
from nitless.net.client import new_client


@click.command("learn")
@click.argument("url", required=False, metavar="[REPOSITORY_URL]")
@click.option("--repo", type=click.Path(path_type=Path), default=".", help=f"The clone that holds {REPO_FILE}.")
@click.option("--pulls", type=click.IntRange(1, 500), default=30, show_default=True, help="Pull requests to read.")
@setting_options
def command(url: str | None, repo: Path, pulls: int, **flags: Any) -> int:
    """Propose rules from how people with write access answered findings. The repository is by default `origin`.

    It prints a diff to .nitless.toml, and changes nothing. Save the diff, read it, and `git apply` it.
    """
    with open_clone(repo) as clone:
        if not clone.has_work_tree:
            raise UsageError(f"{repo} has no work tree to hold {REPO_FILE}. Run this in a checkout.")
        if not (url := url or clone.remote_url("origin")):
            raise UsageError("This clone has no remote named origin. Pass the repository's URL.")
        path, before = _read_repo_file(clone.top.resolve())
    resolved = terminal_layers(flags).resolve(before)
    with show_progress() as progress:
        result = run_until_stopped(_learn(url, pulls, resolved.settings, progress))
    outcome = "No rule to propose."
    if result.proposals:
        click.echo(rule_patch(path, before, result.proposals).encode(), nl=False)
        outcome = f"Proposed {count(len(result.proposals), 'rule')}. To accept, `git apply` the diff in the top folder."
    for line in (*result.notices, outcome):
        click.echo(squeeze(printable(line)), err=True)
    return 0


async def _learn(url: str, limit: int, settings: Settings, progress: Callable[[str], None]) -> LearnResult:
    endpoint, budget = require_endpoint(settings, os.environ), Budget(settings.max_cost_usd)
    kind, repo = parse_repo_url(url, os.environ)
    async with new_client() as http:
        forge = connect(kind, repo.site, os.environ, http)
        pulls = await forge.recent_pulls(repo, limit)
        answers = await FeedbackReader(forge, repo, settings).on_pulls(pulls, progress)
        read = f"Read {count(len(pulls), 'pull request')} with {count(len(answers), 'answered finding')}."
        if not has_enough_feedback(answers):
            hint = "Reply to a finding with the reason that it is wrong, then run this again."
            return LearnResult(notices=(read, hint))
        progress(f"Asking {endpoint.model}")
        result = await propose_rules(answers, settings.rules, ModelClient(endpoint, settings, budget, http))
    usd = Usage.of(budget.attempts).usd
    cost = "" if usd is None else f", for ${usd:.4f}"
    asked = f"Asked {endpoint.model} at {endpoint.host}{cost}."
    return structs.replace(result, notices=(read, asked, *result.notices))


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
