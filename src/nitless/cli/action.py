"""`nitless action`"""

import os
import sys

import click

from nitless.action.inputs import read_event, read_inputs
from nitless.action.runner import add_summary, annotate, set_outputs, workflow_commands_disabled
from nitless.action.step import StepResult, run_step
from nitless.action.summary import job_summary
from nitless.cli.main import EXIT_FAILED, EXIT_FINDINGS, EXIT_STATUS, EXIT_USAGE
from nitless.cli.options import log_to
from nitless.cli.terminal import print_text
from nitless.core.errors import UsageError, describe_error
from nitless.core.reason import Reason
from nitless.core.report import Report
from nitless.core.signals import run_until_stopped

_UNREAD = (
    "Code went unread, which fails under fail_on. Remove the cause, or list the files under `ignore`, "
    "or have a trigger user accept them for this commit with /nitless:accept. See the job summary."
)


@click.command("action")
def command() -> int:
    """The GitHub Action's step. It reads the workflow's event and its INPUT_* variables."""
    env, with_cost, failure = os.environ, False, EXIT_FAILED
    log_to(sys.stdout, verbose=True)
    with workflow_commands_disabled():
        try:
            inputs, layers = read_inputs(env)
            with_cost = inputs.cost_summary
            result = run_until_stopped(run_step(inputs, layers, read_event(env), env))
        except Exception as error:  # noqa: BLE001  The outputs and the summary must be written on failure too.
            result = StepResult(Report(status="failed", reason=Reason.plain(describe_error(error))))
            failure = EXIT_USAGE if isinstance(error, UsageError) else EXIT_FAILED
        print_text(result.report)
    report = result.report
    add_summary(env, job_summary(report, result.problem, with_cost=with_cost))
    outputs = {
        "findings_count": str(result.delivered.new_findings),
        "review_url": result.delivered.review_url,
        "model_used": ",".join(report.usage.models_used),
        "skipped_reason": report.skip_code,
    }
    set_outputs(env, outputs)
    if (report.status == "failed" and result.gate != "passed") or result.is_broken:
        annotate("error", result.problem or str(report.reason or ""))
        return failure
    if result.problem or report.status == "partial":
        annotate("warning", f"{result.problem or f'Partial review: {report.reason}.'} See the job summary.")
    if result.delivered.held_by:  # The job is a check on the shared commit too.
        annotate("error", result.delivered.held_by)
        return EXIT_FINDINGS
    if result.gate == "unknown":
        annotate("error", _UNREAD)
    return EXIT_STATUS[result.gate]
