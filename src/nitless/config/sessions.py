"""The operator's settings for agent sessions. A repository's own file can change none of them."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from nitless.config.repo_patterns import repository_pattern
from nitless.config.settings import Amount, Names, Positive, Seconds
from nitless.core.errors import UsageError

Trigger = Literal["mention", "assign"]
EventKind = Literal[
    "issue_opened",
    "issue_closed",
    "pull_opened",
    "pull_closed",
    "labelled",
    "commented",
    "review_submitted",
    "ci_failed",
]
READ_ONLY = dict.fromkeys(("contents", "issues", "pull_requests", "actions", "checks"), "read")


class Automation(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A stored prompt that starts a session when an event meets every condition. An empty list is no condition."""

    name: Annotated[str, Meta(min_length=1, max_length=100)]
    repository: Annotated[str, Meta(min_length=1)]
    event: EventKind
    prompt: Annotated[str, Meta(min_length=1, max_length=20_000)]
    enabled: bool = True
    site: str | None = None  # The forge's address, where several have a repository of that name.
    actor_can_write: bool = True
    actors: Names = ()
    labels: Names = ()
    branches: Names = ()
    contains: Names = ()

    def __post_init__(self) -> None:
        try:
            repository_pattern(self.repository, "repository")
        except UsageError as error:
            raise ValueError(str(error).rstrip(".")) from None


class SessionSettings(Struct, frozen=True, kw_only=True):
    """The settings of agent sessions, which may differ by forge and by repository."""

    # Starting and steering
    on: Annotated[tuple[Trigger, ...], Meta(description="What starts a session from the forge.")] = (
        "mention",
        "assign",
    )
    follow_pr_comments: Annotated[
        bool, Meta(description="A participant's comment on a pull request is a prompt, even with no mention.")
    ] = False
    comment_instructions: Annotated[str, Meta(description="Text added to every prompt from a comment.")] = ""
    agent: Annotated[Literal["builtin", "opencode"], Meta(description="Which agent does the work.")] = "builtin"
    self_review: Annotated[bool, Meta(description="Review the work and run the checks before a pull request.")] = True

    # Limits
    session_budget_usd: Annotated[Amount, Meta(description="Cap for one session.")] = 10
    max_queued_prompts: Annotated[Positive, Meta(description="Prompts that may wait in one session.")] = 10
    max_turn_steps: Annotated[Positive, Meta(description="Model requests in one turn.")] = 100
    turn_timeout_seconds: Annotated[Seconds, Meta(description="How long the agent has for one turn.")] = 1800
    command_timeout_seconds: Annotated[Seconds, Meta(description="How long one of its commands may run.")] = 600
    session_idle_days: Annotated[float, Meta(gt=0, le=36_500), Meta(description="An idle session then closes.")] = 14

    # Identity and access
    user_name: Annotated[str | None, Meta(description="The committer's name. By default the bot's.")] = None
    user_email: Annotated[str | None, Meta(description="The committer's address. By default the bot's.")] = None
    sign_commits: Annotated[bool, Meta(description="Sign with the deployment's key.")] = False
    token_repositories: Annotated[
        Names, Meta(description="More repositories of the same owner that an App's sessions may read.")
    ] = ()
    token_permissions: Annotated[
        Annotated[dict[str, Literal["read", "write"]], Meta(min_length=1)] | None,
        Meta(description="The permissions of a session's App token. By default it reads code, issues and CI."),
    ] = None

    # Autofix
    autofix: Annotated[bool, Meta(description="Act on feedback to a session's own pull request.")] = False
    autofix_reviews: Annotated[bool, Meta(description="Take submitted reviews as feedback.")] = True
    autofix_comments: Annotated[bool, Meta(description="Take people's plain comments as feedback.")] = True
    autofix_own_reviews: Annotated[bool, Meta(description="Take nitless's own reviews as feedback.")] = True
    autofix_bots: Annotated[
        Names, Meta(description="Exact logins of review bots to take. They are untrusted, and start work unattended.")
    ] = ()
    autofix_attempts: Annotated[
        Positive | Literal["unlimited"], Meta(description="Unattended turns for one pull request in 24 hours.")
    ] = 30

    automations: Annotated[tuple[Automation, ...], Meta(description="Stored prompts that events start.")] = ()
