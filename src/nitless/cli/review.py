"""`nitless review`"""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from nitless.cli.main import EXIT_FAILED, EXIT_STATUS
from nitless.cli.options import TargetOptions, setting_options, target_options, terminal_layers
from nitless.cli.progress import show_progress
from nitless.core.errors import UsageError, describe_error
from nitless.core.reason import Reason
from nitless.core.report import Report
from nitless.core.text import count, decode, printable

FORMATS = ("text", "json", "markdown", "sarif", "codequality", "lines")
_UNREAD = (
    "Code went unread, which fails under --fail-on. Remove the cause, or list the files under `ignore`. "
    "On a pull request, a trigger user can accept them for one commit with /nitless:accept. "
    "If structural checks alone are meant, pass --model none."
)


@click.command("review")
@target_options
@click.option("--format", "form", type=click.Choice(FORMATS, case_sensitive=False), default="text", help="The output.")
@click.option("--post", is_flag=True, help="Write the review to the pull request: in CI, by default the job's own.")
@click.option("--fix", is_flag=True, help="Apply the checked fixes to the work tree.")
@click.option("--full", is_flag=True, help="Read everything again, whatever was reviewed before.")
@click.option("--run-checks", is_flag=True, help="Run the repository's checks, in a sandbox.")
@click.option("--model-optional", is_flag=True, help="With no model key, let structural checks alone pass --fail-on.")
@click.option("--print-prompt", is_flag=True, help="Print the request for your own agent to answer. It needs no key.")
@click.option("--part", type=click.IntRange(1), metavar="N", help="Which request to print, if there are several.")
@click.option("--answer", multiple=True, metavar="FILE", help="Your agent's answer to a request, or - for stdin.")
@setting_options
def command(form: str, part: int | None, answer: tuple[str, ...], **flags: Any) -> int:
    """Review this branch and uncommitted work, two commits, or a pull request. Paths limit a local review.

    Exit status: 0 complete, partial or skipped; 1 a finding at or above --fail-on; 2 bad usage; 3 the review failed,
    or left code unread under --fail-on.
    """
    from nitless.cli.formats import print_report
    from nitless.cli.run_review import RunOptions, RunResult, run_review

    target = TargetOptions.take(flags)
    switches = {name: flags.pop(name) for name in RunOptions.__struct_fields__ if name in flags}
    layers = terminal_layers(flags)
    options = RunOptions(**switches, answers=tuple(map(_read_answer, answer)))
    if part and not options.print_prompt:
        raise UsageError("--part goes with --print-prompt. An answer says by its change_id which part it is for.")
    try:
        with show_progress() as progress:
            result = run_review(target, layers, options, progress)
    except UsageError:
        raise
    except Exception as error:  # noqa: BLE001  A script that reads JSON must get it on failure too.
        result = RunResult(Report(status="failed", reason=Reason.plain(describe_error(error))))
    if result.requests:
        _print_request(result.requests, part or 1)
        return 0
    if options.print_prompt and result.report.status != "failed":
        click.echo("There is nothing to ask, so this is the report. To ask about it all again, pass --full.", err=True)
    print_report(result.report, form, posted=options.post, folder=None if target.url else target.repo)
    for note in result.notes:
        click.echo(printable(note), err=True)
    if result.problem or (result.report.status == "failed" and result.gate != "passed"):
        click.echo(f"nitless: {printable(result.problem or str(result.report.reason or ''))}", err=True)
        return EXIT_FAILED
    if result.gate == "unknown":
        click.echo(f"nitless: {_UNREAD}", err=True)
    return EXIT_STATUS[result.gate]


def _read_answer(name: str) -> str:
    try:
        text = decode(sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes())
    except OSError as error:
        raise UsageError(f"The answer {name} cannot be read: {error.strerror}. Give a file, or - for stdin.") from error
    if not text.strip():
        raise UsageError(f"The answer {name} is empty. Give the JSON object that the request asks for.")
    return text


def _print_request(requests: Sequence[str], number: int) -> None:
    if number > len(requests):
        raise UsageError(f"There is no part {number}: this change needs {count(len(requests), 'request')}.")
    how = "run the same `nitless review` command with `--answer FILE` in place of `--print-prompt`"
    if requests[1:]:
        how = (
            f"This change needs {len(requests)} requests. Print each with `--print-prompt --part N`, and save each "
            f"answer in its own file. Then {how}, once, with one `--answer` for each file. "
            "A part with no answer counts as unread."
        )
    else:
        how = f"To have the answer checked and reported, save it and {how}."
    sys.stdout.buffer.write(f"{printable(requests[number - 1])}\n\n{how}\n".encode())
