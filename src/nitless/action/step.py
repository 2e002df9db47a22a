"""Review the pull request that a workflow run is about."""

import subprocess
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from nitless.action.commands import handle_command, read_command
from nitless.action.inputs import ActionInputs, WorkflowEvent, WorkflowRun
from nitless.action.replies import handle_reply, with_thread
from nitless.config.layers import SettingsLayers
from nitless.config.policy import Policy
from nitless.core.errors import Forbidden, ForgeError, NotFound, UsageError
from nitless.core.events import queued_pull
from nitless.core.gate import Gate, decide_check
from nitless.core.pulls import CheckOutcome, Pull, PullRef, RepoRef
from nitless.core.reason import Reason
from nitless.core.report import Report
from nitless.forges.connect import connect, is_gitea_runner, site_for, token_for
from nitless.forges.protocols import Forge
from nitless.net.client import new_client
from nitless.policy.access import RepoAccess
from nitless.policy.commands import Command
from nitless.policy.triggers import has_label
from nitless.publish.markers import has_marker
from nitless.publish.merge_queue import queue_outcome
from nitless.publish.plan import ReviewOutcome
from nitless.publish.publisher import PublishResult
from nitless.publish.pull_review import SUPERSEDED, PullReview
from nitless.publish.requests import ReviewRequest
from nitless.publish.target_check import set_target_check
from nitless.review.runtime import Runtime

_READ_ONLY = "A run for a fork or for Dependabot has a read-only token; otherwise grant `pull-requests: write`."
_FROM_A_FORK = Reason("outside_author", "a fork's pull request is reviewed only on request")
_LABEL = Policy().admit_label
_NOT_LABELLED = Reason("not_labelled", f"no trigger user added the label {_LABEL} at a pull request's latest commit")


class StepResult(Struct, frozen=True):
    """How the step ended. `problem` says why the review was not posted, and fails the step only if `is_broken`."""

    report: Report
    delivered: PublishResult = PublishResult()
    gate: Gate = "unknown"
    problem: str | None = None
    is_broken: bool = False


async def run_step(
    inputs: ActionInputs, layers: SettingsLayers, payload: WorkflowEvent, env: Mapping[str, str]
) -> StepResult:
    env = {**env, **inputs.credentials()}
    kind = "gitea" if is_gitea_runner(env) else "github"
    repo = RepoRef(site_for(kind, env) or "", env.get("GITHUB_REPOSITORY", ""))
    event, number = env.get("GITHUB_EVENT_NAME", ""), inputs.pr_number or payload.pull_number
    if not (token := token_for(kind, repo.site, env)):
        raise UsageError("The input github_token is empty. Set it to ${{ secrets.GITHUB_TOKEN }}.")
    async with new_client() as http:
        forge = connect(kind, repo.site, env, http)
        review_of = partial(PullReview, forge, runtime=Runtime(layers=layers, env=env, http=http), secret=token)
        if inputs.check_only:
            return await _fail_unread_forks(forge, repo, payload, review_of)
        if payload.merge_group:
            group = payload.merge_group
            outcome = await queue_outcome(forge, repo, queued_pull(group.head_ref), layers.operator.fail_on, review_of)
            if target := group.base_ref.removeprefix("refs/heads/"):
                await set_target_check(forge, repo, group.head_sha, target, outcome)
            return await _show_in_merge_queue(forge, repo, group.head_sha, outcome)
        label_run = payload.workflow_run if number is None else None
        if label_run and (number := await _labelled_pull(forge, repo, label_run, layers)) is None:
            return _skipped(_NOT_LABELLED)
        if number is None and payload.issue:
            return _skipped(Reason("not_a_pull_request", "the comment is on an issue"))
        if number is None:
            raise UsageError(f"The event {event!r} names no pull request. Set the input pr_number.")
        pull = await forge.pull(PullRef(repo, number))
        if label_run and pull.head != label_run.head_sha:  # A push came in between.
            return _skipped(_NOT_LABELLED)
        runtime = Runtime(
            layers=layers,
            env=env,
            http=http,
            full=inputs.full,
            run_checks=not ((event == "pull_request_target" or label_run) and pull.from_fork),
            install_checkers=True,
            before_sandbox=partial(_set_up_sandbox, env),
        )
        review = PullReview(forge, pull, runtime, token)
        payload = await with_thread(review, payload)
        if reason := await handle_reply(review, runtime, payload):
            return _skipped(reason)
        if reason := await _why_refused(review, payload, layers):
            # A run started by a comment is not a check on the pull request. Any other run is, so it must not pass as if
            # it had reviewed.
            return _skipped(reason) if payload.comment else await _filtered(review, reason)
        command = await read_command(forge, payload)
        if command and (reason := await handle_command(review, command, payload)):
            return _skipped(reason)
        return _result(*await review.run(_request(forge, command, payload)))


async def _fail_unread_forks(
    forge: Forge, repo: RepoRef, payload: WorkflowEvent, review_of: Callable[[Pull], PullReview]
) -> StepResult:
    """A fork's run may not write the check. Its commit could pass on an earlier check, or on a job of the same name."""
    if (run := payload.workflow_run) is None:
        raise UsageError("The input check_only is for the event workflow_run.")
    pulls = [pull for pull in await forge.updated_pulls(repo, 0) if pull.head == run.head_sha]
    forks = [review_of(pull) for pull in pulls if pull.from_fork]
    # If none is open, it was closed and can reopen with no run. Any pull request gives the default branch's `fail_on`.
    sources = forks if pulls else [review_of(pull) for pull in await forge.recent_pulls(repo, 1)]
    if not (sources and await sources[0].fail_on()):
        return _skipped(_FROM_A_FORK)
    # A fork can also change its target or leave draft with no run, so those statuses must exist by then.
    for branch in sorted({payload.repository.default_branch, *(fork.pull.base_branch for fork in forks)} - {""}):
        await set_target_check(forge, repo, run.head_sha, branch, None)
    # The same change from a branch of this repository has a run of its own, which sets the check.
    reviewed_targets = {pull.base_branch for pull in pulls if not (pull.from_fork or pull.is_draft)}
    for fork in forks:
        if not (fork.pull.is_draft or fork.pull.base_branch in reviewed_targets):
            await fork.skip(_FROM_A_FORK)
    return _skipped(_FROM_A_FORK)


async def _labelled_pull(forge: Forge, repo: RepoRef, run: WorkflowRun, layers: SettingsLayers) -> int | None:
    """The pull request that the run's actor labelled. A fork can edit that run's workflow, so the forge is asked."""
    if not await RepoAccess(forge, repo, layers.operator.allowed_users).is_trigger_user(run.actor.login):
        return None
    for pull in await forge.updated_pulls(repo, 0):  # The event lists no pull request for a fork.
        if pull.head == run.head_sha and has_label(pull, _LABEL):
            adder = await forge.label_adder(pull.ref, _LABEL)
            if adder and adder.login == run.actor.login:
                return pull.ref.number
    return None


def _request(forge: Forge, command: Command | None, payload: WorkflowEvent) -> ReviewRequest | None:
    """The request, if a person asked.

    A comment with no command asks too, since a workflow may listen for its own words.

    Not so on Gitea, where the workflow runs for every comment in order to see replies. There such a run is automatic.
    """
    if command and command.name == "review":
        return ReviewRequest(command.is_full, command.focus)
    return ReviewRequest() if payload.comment and forge.capabilities.names_threads else None


def _result(outcome: ReviewOutcome, delivered: PublishResult | ForgeError) -> StepResult:
    report = outcome.report
    if isinstance(delivered, Forbidden):
        problem = f"{str(delivered).rstrip('.')}. {_READ_ONLY}"
        return StepResult(report, gate=decide_check(report, outcome.fail_on), problem=problem)
    if isinstance(delivered, ForgeError):
        return StepResult(report, problem=str(delivered), is_broken=True)
    if delivered.superseded:
        report = replace(SUPERSEDED, usage=report.usage)
    return StepResult(report, delivered, delivered.gate)


async def _filtered(review: PullReview, reason: Reason) -> StepResult:
    """Under `fail_on` the status comment says how to get past it, if the token may post."""
    if not await review.fail_on():
        return _skipped(reason)
    with suppress(Forbidden):
        return replace(_skipped(reason), gate=await review.skip(reason))
    return replace(_skipped(reason), gate="unknown")


async def _show_in_merge_queue(forge: Forge, repo: RepoRef, commit: str, outcome: CheckOutcome) -> StepResult:
    with suppress(Forbidden, NotFound):  # A token that may show no check must not stop the queue.
        await forge.close_check(repo, await forge.open_check(repo, commit), outcome)
    held_by = outcome.title if outcome.conclusion == "failure" else None
    return replace(_skipped(Reason("merge_queue", outcome.title)), delivered=PublishResult(held_by=held_by))


async def _why_refused(review: PullReview, payload: WorkflowEvent, layers: SettingsLayers) -> Reason | None:
    """The workflow's own `on:` and `if:` choose what is reviewed. This only keeps strangers from spending the key."""
    if payload.comment:
        requester = payload.comment.user
        # With a person's token, our own comments would pass the access check.
        is_ours = has_marker(payload.comment.body or "")
        is_allowed = requester.type != "Bot" and not is_ours and await review.access.is_trigger_user(requester.login)
        # An edited comment is asked for by whoever edited it.
        if is_allowed and payload.sender.login not in ("", requester.login):
            is_allowed = await review.access.is_trigger_user(payload.sender.login)
        return (
            None
            if is_allowed
            else Reason("user_not_allowed", "a review must be asked for by a person with write access")
        )
    outsiders = layers.operator.outside_authors
    if (
        outsiders in (None, "all")
        or not payload.pull_request
        or await review.access.is_trigger_user(review.pull.author.login)
    ):
        return None
    if (
        outsiders == "labelled"
        and payload.action == "labeled"
        and await review.access.is_trigger_user(payload.sender.login)
    ):
        return None
    return Reason("author_not_allowed", f"outside_authors is {outsiders}")


def _skipped(reason: Reason) -> StepResult:
    return StepResult(Report(status="skipped", reason=reason), gate="passed")


def _set_up_sandbox(env: Mapping[str, str]) -> None:
    """If this fails, the checks say that no sandbox works, and why."""
    if folder := env.get("GITHUB_ACTION_PATH"):
        subprocess.run([Path(folder, "scripts", "setup-bubblewrap")], stdin=subprocess.DEVNULL, check=False)
