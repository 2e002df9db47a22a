"""The settings of the service process."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from nitless.config.settings import Amount, Count, Positive, Seconds, secret_setting


class ServiceSettings(Struct, frozen=True, kw_only=True):
    """Settings that hold for the whole deployment, and cannot differ by repository."""

    # Not `port`: Kubernetes sets NITLESS_PORT to a URL wherever a service is named nitless.
    listen_host: Annotated[str, Meta(description="The address to listen on.")] = "127.0.0.1"
    listen_port: Annotated[int, Meta(ge=1, le=65_535), Meta(description="The port to listen on.")] = 8080
    public_url: Annotated[
        Annotated[str, Meta(pattern=r"^https?://[^/\s?#@]+/?$")] | None,
        Meta(description="Where browsers reach the web app, such as `https://nitless.example.com`."),
    ] = None
    webhook_secret: Annotated[str | None, secret_setting("Signs webhooks. Without it their endpoint is off.")] = None
    metrics_token: Annotated[str | None, secret_setting("A bearer token that unlocks metrics by repository.")] = None
    database_url: Annotated[str | None, secret_setting("A Postgres URL. By default, SQLite in the data folder.")] = None
    storage_key: Annotated[
        Annotated[str, Meta(min_length=32)] | None, secret_setting("Encrypts stored secrets. By default a file's.")
    ] = None
    log_format: Annotated[Literal["json", "text"] | None, Meta(description="By default text on a terminal.")] = None

    daily_cap_usd: Annotated[Amount, Meta(description="Cap for the whole deployment in one UTC day.")] = 200
    max_reviews: Annotated[Positive, Meta(description="Reviews in progress on one worker.")] = 200
    max_preparing: Annotated[Positive, Meta(description="Of those, how many fetch, search or use a sandbox.")] = 8
    max_turns: Annotated[Positive, Meta(description="Turns of agent sessions in progress on one worker.")] = 8
    poll_seconds: Annotated[
        Count, Meta(description="How often a forge with no webhook secret is asked for notifications; 0 for never.")
    ] = 60
    catch_up_minutes: Annotated[
        Count, Meta(description="How often repositories are swept for webhooks that never arrived; 0 for never.")
    ] = 30
    drain_seconds: Annotated[Count, Meta(description="How long running jobs may go on after SIGTERM.")] = 25
    worker_timeout_seconds: Annotated[Seconds, Meta(description="A worker this long silent loses its jobs.")] = 30

    cache_size_mb: Annotated[Count, Meta(description="Limit of all repository caches on one worker.")] = 20_000
    retain_code: Annotated[bool, Meta(description="If off, no code outlives its job.")] = True
    code_retention_days: Annotated[Positive, Meta(description="Days that quoted code and idle caches are kept.")] = 30
    retention_days: Annotated[Positive, Meta(description="Days that events, reviews and costs are kept.")] = 365

    def __repr__(self) -> str:
        return "ServiceSettings(…)"  # Some fields are secrets.
