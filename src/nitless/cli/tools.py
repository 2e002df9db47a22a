"""`nitless tools install`: fetch the type checkers that do not come with nitless."""

import os
from pathlib import Path

import click

from nitless.checks.checkers.install import archives_here, install
from nitless.checks.checkers.process import Host
from nitless.config.folders import data_folder
from nitless.core.errors import UsageError


@click.group("tools")
def command() -> None:
    """Manage the type checkers. `nitless doctor` lists them."""


@command.command("install")
@click.argument("names", nargs=-1, type=click.Choice(["tsc", "gopls"]))
@click.option(
    "--to",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="Install there, not in the data folder. Put its `bin` on the PATH.",
)
def install_command(names: tuple[str, ...], folder: Path | None) -> int:
    """Fetch pinned copies of TypeScript 7, and of Go with gopls, and verify their checksums."""
    folder, available = folder or Host(data_folder(os.environ)).tools_folder, archives_here()
    if not available or set(names) - available.keys():
        offered = f"only {', '.join(available)}" if available else "no checker"
        raise UsageError(f"For this system, {offered} can be fetched. Install the others yourself, on the PATH.")
    for name in names or available:
        fetched = [install(archive, folder) for archive in available[name]]
        click.echo(f"{name} is {'now' if any(fetched) else 'already'} in {folder / 'bin'}")
    return 0
