"""The Action's inputs, and the event that started the run."""

import re
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from nitless.config.layers import SettingsLayers, overlay
from nitless.config.loader import from_variables
from nitless.config.settings import Settings
from nitless.core.errors import UsageError
from nitless.llm.endpoint import VENDORS

# A composite action cannot tell an empty input from a missing one, and an empty `priority_docs` means "none".
NOT_SET = "(not set)"
MEANINGFUL_WHEN_EMPTY = ("priority_docs",)


class ActionInputs(Struct, frozen=True):
    """The inputs that are not review settings."""

    github_token: Annotated[str, Meta(description="Reads the pull request and posts the review.")] = ""
    openrouter_api_key: Annotated[str, Meta(description="An OpenRouter key.")] = ""
    anthropic_api_key: Annotated[str, Meta(description="An Anthropic key.")] = ""
    openai_api_key: Annotated[str, Meta(description="An OpenAI key.")] = ""
    gemini_api_key: Annotated[str, Meta(description="A Gemini API key.")] = ""
    pr_number: Annotated[int | None, Meta(description="The pull request, if the event names none.")] = None
    cost_summary: Annotated[bool, Meta(description="Write each model call's cost to the job summary.")] = True
    full: Annotated[bool, Meta(description="Read everything again, whatever was reviewed before.")] = False
    check_only: Annotated[bool, Meta(description="After a fork's run: fail the check if its code is unread.")] = False

    def credentials(self) -> dict[str, str]:
        keys = ("github_token", *(vendor.key_variable.lower() for vendor in VENDORS))
        return {name.upper(): getattr(self, name) for name in keys if getattr(self, name)}


class EventSender(Struct, frozen=True):
    """A user or bot in the event's payload."""

    login: str = ""
    type: str = ""


class _Numbered(Struct, frozen=True):
    number: int
    pull_request: dict[str, object] | None = None


class _Comment(Struct, frozen=True):
    user: EventSender
    body: str | None = None
    created_at: datetime | None = None
    id: int = 0
    in_reply_to_id: int | None = None
    html_url: str = ""
    path: str = ""  # Set for an inline comment.


class _MergeGroup(Struct, frozen=True):
    head_sha: str
    head_ref: str = ""
    base_ref: str = ""


class _Repository(Struct, frozen=True):
    default_branch: str = ""


class WorkflowRun(Struct, frozen=True):
    """The run that started this one. GitHub sets these fields, so a fork's workflow cannot forge them."""

    head_sha: str
    actor: EventSender = EventSender()


class WorkflowEvent(Struct, frozen=True):
    """The parts of the triggering event's payload that the Action reads."""

    action: str = ""
    sender: EventSender = EventSender()
    repository: _Repository = _Repository()
    pull_request: _Numbered | None = None
    issue: _Numbered | None = None
    comment: _Comment | None = None
    review: dict[str, object] | None = None
    merge_group: _MergeGroup | None = None
    workflow_run: WorkflowRun | None = None

    @property
    def pull_number(self) -> int | None:
        if self.pull_request:
            return self.pull_request.number
        return self.issue.number if self.issue and self.issue.pull_request is not None else None


def read_inputs(env: Mapping[str, str]) -> tuple[ActionInputs, SettingsLayers]:
    """An input that the workflow sets beats the repository's file. One that it leaves out does not."""
    given = {
        name: value
        for name, value in env.items()
        if value != NOT_SET and (value.strip() or name.removeprefix("INPUT_").lower() in MEANINGFUL_WHEN_EMPTY)
    }
    try:
        inputs, settings = from_variables(ActionInputs, given, "INPUT_"), from_variables(Settings, given, "INPUT_")
    except UsageError as error:
        raise UsageError(re.sub(r"\AINPUT_(\w+)", lambda name: f"The input {name[1].lower()}", str(error))) from error
    layers = SettingsLayers(above=overlay(from_variables(Settings, env), settings))
    if layers.operator.cloud and not layers.operator.marker_key:
        # The run's token and a cloud's credentials are new each time, so a run would not know the last one's comments.
        raise UsageError("With the input cloud, set marker_key too, to a secret of your own that stays the same.")
    return ActionInputs(**inputs), layers


def read_event(env: Mapping[str, str]) -> WorkflowEvent:
    try:
        return msgspec.json.decode(Path(env["GITHUB_EVENT_PATH"]).read_bytes(), type=WorkflowEvent)
    except (KeyError, OSError, msgspec.MsgspecError) as error:
        raise UsageError(
            f"The workflow's event cannot be read ({error}). Outside Actions, use `nitless review PR_URL --post`."
        ) from error
