"""`nitless eval`"""

import os
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click
import msgspec
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from nitless.cli.main import EXIT_FAILED
from nitless.cli.options import setting_options, terminal_layers
from nitless.cli.progress import show_progress
from nitless.cli.terminal import has_colour
from nitless.config.folders import data_folder
from nitless.core.errors import UsageError
from nitless.core.files import write_atomically
from nitless.core.signals import run_until_stopped
from nitless.core.text import count, printable, squeeze
from nitless.evaluation import page
from nitless.evaluation.cases import read_cases
from nitless.evaluation.evaluate import EvaluationPlan, evaluate, from_history, locate_all
from nitless.evaluation.result_cache import ResultCache
from nitless.evaluation.scores import Evaluation, cells
from nitless.evaluation.sources import CaseLocator
from nitless.forges.connect import web_address

MINED_BY_DEFAULT = 20
PROSE_WIDTH = 100
FILE = click.Path(path_type=Path, dir_okay=False)


@click.command("eval")
@click.argument("file", required=False, type=FILE)
@click.option("--repo", type=click.Path(path_type=Path), default=".", help="A clone, or a folder of clones.")
@click.option("--fetch-from", metavar="SITE", help="Fetch missing public repositories, as from https://github.com.")
@click.option("--models", metavar="A,B", multiple=True, help="The models to compare. By default the one in use.")
@click.option("--judge", metavar="MODEL", help="Have this model match findings to labels by their meaning.")
@click.option("--limit", type=click.IntRange(1), help=f"At most this many changes; {MINED_BY_DEFAULT} from history.")
@click.option("--history", type=click.IntRange(1, 10**6), default=3000, show_default=True, help="Commits to search.")
@click.option("--total-cost-usd", type=float, default=20, show_default=True, help="Cap for this whole run.")
@click.option("--list", "only_list", is_flag=True, help="Print the changes as a file of labels, and ask no model.")
@click.option("--fresh", is_flag=True, help="Review again what earlier runs reviewed.")
@click.option("--html", type=FILE, default="nitless-eval.html", show_default=True, help="Where the page goes.")
@click.option("--format", "form", type=click.Choice(("text", "json"), case_sensitive=False), default="text")
@setting_options
def command(
    *,
    file: Path | None,
    repo: Path,
    fetch_from: str | None,
    models: tuple[str, ...],
    judge: str | None,
    limit: int | None,
    history: int,
    total_cost_usd: float,
    only_list: bool,
    fresh: bool,
    html: Path,
    form: str,
    **flags: Any,
) -> int:
    """Measure models on a FILE of labelled changes, or on this repository's bugs that were merged and later fixed.

    Finished reviews are kept, so a second run goes on where the first one stopped.
    """
    if not 0 <= total_cost_usd < 1e9:
        raise UsageError("--total-cost-usd must be a number of dollars, 0 or more.")
    if not only_list:
        _check_page(html, file)
    layers, data = terminal_layers(flags), data_folder(os.environ)
    site = web_address(fetch_from, "--fetch-from") if fetch_from else None
    names = tuple(dict.fromkeys(filter(None, (name.strip() for name in ",".join(models).split(",")))))
    with ExitStack() as stack, show_progress() as progress:
        locator = CaseLocator(repo, site, layers, data, stack)
        if file:
            cases = read_cases(file)[:limit]
        else:
            cases = from_history(locator, repo, limit or MINED_BY_DEFAULT, history, progress)
        if not only_list:
            changes, missing = locate_all(locator, cases, progress)
            plan = EvaluationPlan(
                changes=changes, listed=len(cases), missing=missing, models=names, judge=judge, total_usd=total_cost_usd
            )
            cache = ResultCache(data / "eval", fresh=fresh)
            evaluation = run_until_stopped(evaluate(plan, os.environ, cache, progress))
    if only_list:
        click.echo(msgspec.json.Encoder().encode_lines(cases), nl=False)
        return 0
    return _report(evaluation, form, html)


def _check_page(html: Path, file: Path | None) -> None:
    """Check that the HTML page can be written, before any money is spent."""
    if not os.access(html if html.exists() else html.parent, os.W_OK):
        raise UsageError(f"{html} cannot be written. Give --html a file in a folder that exists.")
    if file and html.resolve() == file.resolve():
        raise UsageError(f"The page would overwrite {file}. Give --html another name.")


def _report(evaluation: Evaluation, form: str, html: Path) -> int:
    if form == "json":
        click.echo(msgspec.json.format(msgspec.json.encode(evaluation)))
    elif evaluation.scores:
        _print_table(evaluation)
    for notice in evaluation.notices:
        click.echo(f"nitless: {squeeze(printable(notice))}", err=True)
    if not evaluation.scores:
        return EXIT_FAILED
    write_atomically(html, page.render(evaluation).encode())
    reused = f", and reused {count(evaluation.reused, 'review')}" if evaluation.reused else ""
    click.echo(f"This run used ${evaluation.spent_usd:.2f} of its cap{reused}. Every finding is in {html}", err=True)
    return EXIT_FAILED if evaluation.unscored else 0


def _print_table(evaluation: Evaluation) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for name in cells(evaluation.scores[0]):
        table.add_column(name, justify="left" if name == "Model" else "right", overflow="fold")
    for score in evaluation.scores:
        columns = cells(score).values()
        table.add_row(*(Text.assemble(printable(value), "\n", (detail, "dim")) for value, detail in columns))
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 2 * PROSE_WIDTH
    console = Console(width=width, color_system="auto" if has_colour() else None)
    defects = count(evaluation.scores[0].defects, "known defect")
    console.print(Text(f"{len(evaluation.rows)} of {count(evaluation.listed, 'change')}, with {defects}\n", "bold"))
    console.print(table)
    console.print(Text(f"\n{printable(evaluation.method)}", "dim"), width=PROSE_WIDTH)
