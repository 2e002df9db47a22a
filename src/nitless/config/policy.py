"""The operator's settings for when the service acts. A repository's own file can change none of them."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from nitless.config.loader import Values, declared_settings
from nitless.config.settings import Amount, Names, Positive

Mode = Literal["off", "on_request", "on_ready", "auto"]


class Policy(Struct, frozen=True, kw_only=True):
    """Which repositories, authors and events the service acts on."""

    # Scope
    repositories: Annotated[Names, Meta(description="`owner/repo`, `owner/*`, `!owner/repo`, or `*` for all.")] = ()
    acl: Annotated[Names, Meta(description="Lines such as `acme => *,!dependabot`.", extra={"split": "lines"})] = ()
    acl_file: Annotated[str | None, Meta(description="A file of more such lines, read again for each event.")] = None

    # Triggers
    mode: Annotated[Mode, Meta(description="When pull requests are reviewed.")] = "on_ready"
    review_drafts: Annotated[bool, Meta(description="Review drafts without being asked.")] = False
    review_bots: Annotated[bool, Meta(description="Review the pull requests of bots without being asked.")] = False
    allowed_authors: Annotated[Names | None, Meta(description="Review only these authors, even on request.")] = None
    label_filter: Annotated[Names, Meta(description="Labels that a pull request must all have.")] = ()
    skip_label: Annotated[str, Meta(description="A pull request with this label is not reviewed.")] = "nitless:skip"
    admit_label: Annotated[str, Meta(description="Admits an outsider when `outside_authors` is `labelled`.")] = (
        "nitless:review"
    )
    push_quiet_seconds: Annotated[
        float, Meta(ge=0, le=3600), Meta(description="A review waits this long for a further push.")
    ] = 10

    # Limits
    repository_daily_cap_usd: Annotated[Amount, Meta(description="Cap for one repository in one UTC day.")] = 50
    commands_per_hour: Annotated[Positive, Meta(description="Requests that one user may make in an hour.")] = 30

    # The web app
    operators: Annotated[Names, Meta(description="Logins, and teams as `org/team`, that may change settings.")] = ()

    # Rollout
    post: Annotated[bool, Meta(description="Write to the forge. If off, reviews are only stored.")] = True
    sessions: Annotated[bool, Meta(description="Let mentions start agent sessions.")] = True

    @property
    def has_scope(self) -> bool:
        return bool(self.repositories or self.acl or self.acl_file)


def values_for(kind: type[Struct], values: Values) -> Values:
    """The values whose settings are declared in `kind`."""
    return {name: value for name, value in values.items() if name in declared_settings(kind)}
