"""`nitless mcp`"""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from nitless.cli.options import setting_options, terminal_layers
from nitless.core.errors import UsageError


@click.command("mcp")
@click.option("--repo", type=click.Path(path_type=Path), default=".", help="The git repository.")
@click.option("--bot", metavar="LOGIN", help="Who posts the reviews on pull requests, as for `nitless findings`.")
@setting_options
def command(repo: Path, bot: str | None, **flags: Any) -> None:
    """Serve the tools review, impact, findings and dismiss to a coding agent, over MCP on stdin and stdout."""
    if not find_spec("mcp"):
        raise UsageError("The MCP server needs the MCP SDK. In the checkout of nitless, run: pip install '.[mcp]'")
    from nitless.mcp.server import serve

    serve(repo.absolute(), terminal_layers(flags), bot)
