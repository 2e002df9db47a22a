"""`nitless link`: a way into the web app for whoever runs the host."""

import asyncio
import os
from pathlib import Path

import click

from nitless.cli.serve import config_option, server_extra
from nitless.core.errors import UsageError
from nitless.jobs.config import load_config


@click.command("link")
@config_option
@click.option("--port", type=int, help="The port that the service was given.")
def command(config_file: Path | None, port: int | None) -> None:
    """Print a link that signs an operator in to the web app. It works once, within an hour."""
    config = load_config(config_file, dict(os.environ), {"listen_port": port})
    with server_extra():
        from nitless.server.web.sign_in import link_to
        from nitless.store.database import Store, database_url, is_missing_file, new_engine
        from nitless.store.sign_ins import new_link

    url = database_url(config.service.database_url, config.data_folder)
    if is_missing_file(url):
        raise UsageError(
            f"No service has run from {config.data_folder}. Start `nitless serve`, or set NITLESS_DATA_DIR."
        )
    click.echo(link_to(config.service, asyncio.run(Store(new_engine(url)).write(new_link))))
