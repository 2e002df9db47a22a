"""`nitless review`"""

from typing import Any

import click

from nitless.cli.main import EXIT_FAILED, EXIT_STATUS
from nitless.cli.options import TargetOptions, setting_options, target_options, terminal_layers
from nitless.cli.progress import show_progress
from nitless.core.errors import UsageError, describe_error
from nitless.core.reason import Reason
from nitless.core.report import Report
from nitless.core.text import printable

FORMATS = ("text", "json", "markdown", "sarif", "codequality")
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
@setting_options
def command(form: str, post: bool, fix: bool, full: bool, run_checks: bool, model_optional: bool, **flags: Any) -> int:
    """Review this branch and uncommitted work, two commits, or a pull request.

    Exit status: 0 complete, partial or skipped; 1 a finding at or above --fail-on; 2 bad usage; 3 the review failed,
    or left code unread under --fail-on.
    """
    from nitless.cli.formats import print_report
    from nitless.cli.run_review import RunOptions, RunResult, run_review

    target = TargetOptions.take(flags)
    layers = terminal_layers(flags)
    try:
        with show_progress() as progress:
            result = run_review(target, layers, RunOptions(post, fix, full, run_checks, model_optional), progress)
    except UsageError:
        raise
    except Exception as error:  # noqa: BLE001  A script that reads JSON must get it on failure too.
        result = RunResult(Report(status="failed", reason=Reason.plain(describe_error(error))))
    print_report(result.report, form)
    for note in result.notes:
        click.echo(printable(note), err=True)
    if result.problem or (result.report.status == "failed" and result.gate != "passed"):
        click.echo(f"nitless: {printable(result.problem or str(result.report.reason or ''))}", err=True)
        return EXIT_FAILED
    if result.gate == "unknown":
        click.echo(f"nitless: {_UNREAD}", err=True)
    return EXIT_STATUS[result.gate]
