"""`nitless findings`"""

import os
import sys

import click
import msgspec

from nitless.cli.formats import print_json
from nitless.cli.options import terminal_layers
from nitless.core.signals import run_until_stopped
from nitless.mcp.findings import fetch_findings, open_findings_text


@click.command("findings")
@click.argument("url", metavar="PR_URL")
@click.option(
    "--format", "form", type=click.Choice(["text", "json"], case_sensitive=False), default="text", help="The output."
)
@click.option("--bot", metavar="LOGIN", help="Who posts the reviews. By default an app, or an account that may write.")
def command(url: str, form: str, bot: str | None) -> None:
    """List the open findings of a pull request. This calls no model and writes nothing."""
    found = run_until_stopped(fetch_findings(url, terminal_layers({}), os.environ, bot))
    if form == "text":
        click.echo(open_findings_text(found, sys.maxsize))
        return
    rows = [msgspec.to_builtins(each.finding) | {"url": each.url} for each in found.findings]
    print_json(msgspec.to_builtins(found) | {"findings": rows})
