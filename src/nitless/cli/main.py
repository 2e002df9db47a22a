"""The `nitless` command. Each subcommand is imported only when it runs."""

import atexit
import gc
import importlib
import io
import os
import sys

import click

from nitless import __version__
from nitless.cli.cache_trimming import trim_caches_daily
from nitless.core.errors import UsageError, describe_error
from nitless.core.text import printable, squeeze

EXIT_FINDINGS, EXIT_USAGE, EXIT_FAILED, EXIT_INTERRUPTED = 1, 2, 3, 130
EXIT_STATUS = {"passed": 0, "blocked": EXIT_FINDINGS, "unknown": EXIT_FAILED}  # By the state of the gate.

COMMANDS = {
    "review": "Review a branch, staged work or a pull request.",
    "context": "Show what the model would see, why, and its price.",
    "dismiss": "Dismiss a finding of a local review.",
    "findings": "List the open findings of a pull request.",
    "init": "Write a CI workflow, set up a coding agent, or create the GitHub App.",
    "doctor": "Test the model, tokens, permissions and sandbox.",
    "tools": "Install the type checkers for TypeScript and Go.",
    "serve": "Run the service: webhooks, web app and workers.",
    "worker": "Run more workers, on Postgres.",
    "signing-key": "Show, make or rotate the key that signs commits.",
    "link": "Print a one-time link into the web app.",
    "explain": "Say why a pull request was or was not reviewed.",
    "eval": "Measure models on labelled or past changes.",
    "learn": "Propose rules from how people answered findings.",
    "mcp": "Serve reviews to a coding agent, over MCP.",
    "stop-hook": "Tell a coding agent what its change breaks.",
    "action": "The GitHub Action's step.",
}
_FETCHING_COMMANDS = ("review", "context", "eval", "learn", "action")
_SHORT_COMMANDS = ("review", "context", "stop-hook")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"nitless.cli.{cmd_name.replace('-', '_')}").command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS and not ctx.resilient_parsing:
            from nitless.config.loader import did_you_mean

            raise UsageError(f"No such command {args[0]!r}.{did_you_mean(args[0], COMMANDS) or ' See nitless --help.'}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="nitless")
@click.pass_context
def nitless(context: click.Context) -> None:
    """A code reviewer that finds what a change breaks outside its diff."""
    if context.invoked_subcommand in _FETCHING_COMMANDS:
        trim_caches_daily(os.environ)
    if context.invoked_subcommand in _SHORT_COMMANDS:
        gc.set_threshold(500_000)  # One collection takes longer than parsing a file, and finds next to nothing.


def main() -> None:
    # A review is short and makes few reference cycles. Collecting them eagerly, and again at exit, only costs time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # Otherwise a thread that runs git waits 5 ms for the GIL after each call, while another imports.
    sys.setswitchinterval(0.001)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A locale that lacks a character must not lose a review.
    try:
        sys.exit(nitless.main(prog_name="nitless", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(EXIT_USAGE)
    except click.ClickException as error:
        _exit_with(error.format_message(), error.exit_code)
    except click.Abort:
        _exit_with("Stopped.", EXIT_INTERRUPTED)
    except UsageError as error:
        _exit_with(str(error), EXIT_USAGE)
    except Exception as error:  # noqa: BLE001  Python's own exit status, 1, would read as "findings".
        _exit_with(describe_error(error), EXIT_FAILED)


def _exit_with(message: str, status: int) -> None:
    click.echo(f"nitless: {squeeze(printable(message))}", err=True)
    sys.exit(status)
