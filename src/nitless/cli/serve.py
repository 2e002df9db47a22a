"""`nitless serve`: webhooks and workers in one process."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from nitless.core.errors import UsageError
from nitless.service.config import Config, load_config

config_option = click.option(
    "--config",
    "config_file",
    type=click.Path(path_type=Path, dir_okay=False),
    envvar="NITLESS_CONFIG",
    help="The service's settings, in TOML. One forge needs only variables.",
)
host_option = click.option("--host", help="The address to listen on. By default loopback.")
verbose_option = click.option("-v", "--verbose", is_flag=True, help="Log the events that concern nobody, too.")


@click.command("serve")
@config_option
@host_option
@click.option("--port", type=int, help="By default 8080.")
@verbose_option
def command(config_file: Path | None, host: str | None, port: int | None, verbose: bool) -> None:
    """Run the service: webhooks, web app and workers."""
    config = load_config(config_file, dict(os.environ), {"listen_host": host, "listen_port": port})
    start(config, serves_web=True, binds_port=True, verbose=verbose)


def start(config: Config, *, serves_web: bool, binds_port: bool, verbose: bool) -> None:
    with server_extra():
        from nitless.server.process import run

    asyncio.run(run(config, serves_web=serves_web, binds_port=binds_port, verbose=verbose))


@contextmanager
def server_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name in ("fcntl", "resource"):
            raise UsageError("The service runs on Linux and macOS. On Windows, use WSL or a container.") from error
        raise UsageError(
            f"The service needs {error.name} and more. In the checkout, run: pip install '.[server]'"
        ) from error
