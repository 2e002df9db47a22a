"""`nitless dismiss`"""

import os
from pathlib import Path

import click

from nitless.config.folders import data_folder
from nitless.core.text import printable, squeeze
from nitless.git.local import open_clone
from nitless.review.local_history import dismiss


@click.command("dismiss")
@click.argument("ids", nargs=-1, required=True, metavar="ID...")
@click.option("--reason", default="", help="Why it is no defect. Later reviews are told.")
@click.option("--undo", is_flag=True, help="Take the dismissal back.")
@click.option("--repo", type=click.Path(path_type=Path), default=".", help="The git repository.")
def command(ids: tuple[str, ...], reason: str, undo: bool, repo: Path) -> None:
    """Dismiss findings of a local review on this branch, by the ids that `nitless review` shows."""
    with open_clone(repo) as clone:
        findings = dismiss(data_folder(os.environ), clone, ids, reason, undo=undo)
    for finding in findings:
        state = "No longer dismissed" if undo else "Dismissed"
        click.echo(squeeze(printable(f"{state}: {finding.place} {finding.title}")))
