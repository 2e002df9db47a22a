"""`nitless worker`: extra workers for a service on Postgres."""

import os
from pathlib import Path

import click

from nitless.cli.serve import config_option, host_option, start, verbose_option
from nitless.core.errors import UsageError
from nitless.service.config import load_config


@click.command("worker")
@config_option
@host_option
@click.option("--port", type=int, help="Answer /healthz and /metrics here. By default a worker listens nowhere.")
@verbose_option
def command(config_file: Path | None, host: str | None, port: int | None, verbose: bool) -> None:
    """Run more workers, on Postgres."""
    config = load_config(config_file, dict(os.environ), {"listen_host": host, "listen_port": port})
    if not config.service.database_url:
        raise UsageError("Workers share a Postgres database. Set NITLESS_DATABASE_URL, or run `nitless serve` alone.")
    start(config, serves_web=False, binds_port=port is not None, verbose=verbose)
