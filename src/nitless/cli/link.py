"""`nitless link`: print a one-time sign-in link for the web app."""

import asyncio
import os
from pathlib import Path

import click

from nitless.cli.serve import config_option, server_extra
from nitless.service.config import Config, load_config


@click.command("link")
@config_option
@click.option("--port", type=int, help="The port that the service was given.")
def command(config_file: Path | None, port: int | None) -> None:
    """Print a link that signs an operator in to the web app. It works once, within an hour."""
    config = load_config(config_file, dict(os.environ), {"listen_port": port})
    click.echo(asyncio.run(_link(config)))


async def _link(config: Config) -> str:
    with server_extra():
        from nitless.cli.deployment import require_service
        from nitless.server.web.sign_in import new_link

    service = await require_service(config)
    return await new_link(service.store, service.settings)
