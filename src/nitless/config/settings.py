"""Every review setting, declared once. Flags, variables, Action inputs and the docs' table all come from here."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from nitless.core.finding import Confidence, Severity
from nitless.core.report import Effort

# What a repository's `.nitless.toml` may do with a setting: set it, lower it, add to the list, pick one of
# `allowed_models`, or nothing. A secret can also never be a flag, and is masked in logs.
RepoFileAccess = Literal["set", "lower", "add", "pick", "never", "secret"]


def _about(text: str, reach: RepoFileAccess = "set") -> Meta:
    return Meta(description=text, extra={"reach": reach})


def secret_setting(text: str) -> Meta:
    return _about(text, "secret")


Count = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(ge=1)]
Amount = Annotated[float, Meta(ge=0, le=1e9)]
Seconds = Annotated[float, Meta(gt=0, le=86_400)]
Names = tuple[str, ...]

USUAL_OUTPUT_TOKENS = 16_000


class Rule(Struct, frozen=True, forbid_unknown_fields=True):
    """An instruction for the files that match `paths`, or for all files."""

    name: str
    text: str
    paths: Names = ()


class Check(Struct, frozen=True, forbid_unknown_fields=True):
    """A command that runs only if a changed file matches `paths`."""

    run: str
    paths: Names = ()

    def __str__(self) -> str:
        return self.run


class Settings(Struct, frozen=True, kw_only=True):
    """The settings of one review."""

    # The model
    model: Annotated[str | None, _about("Model name, or `none`. By default the provider's key picks one.", "pick")] = (
        None
    )
    fallback_model: Annotated[str | None, _about("Tried when `model` fails twice.", "pick")] = None
    second_model: Annotated[str | None, _about("Makes the second pass of a `deep` review.", "pick")] = None
    allowed_models: Annotated[Names, _about("Models that a repository's file may pick.", "never")] = ()
    cloud: Annotated[
        Literal["bedrock", "vertex"] | None, _about("`bedrock` or `vertex`: use that cloud's credentials.", "never")
    ] = None
    base_url: Annotated[str | None, _about("An OpenAI-compatible endpoint.", "never")] = None
    api_key: Annotated[str | None, _about("The key for `base_url`.", "secret")] = None
    extra_headers: Annotated[dict[str, str], _about("More HTTP headers for the model endpoint.", "secret")] = {}
    extra_body: Annotated[dict[str, Any], _about("More fields for each model request.", "never")] = {}
    reasoning_effort: Annotated[Effort | None, _about("How hard the model thinks. Default models get `medium`.")] = None
    request_timeout_seconds: Annotated[Seconds, _about("Wall-clock limit of one model request.")] = 900
    idle_timeout_seconds: Annotated[Seconds, _about("How long a model's stream may be silent.")] = 300
    context_window: Annotated[Positive | None, _about("The model's window in tokens, if not known.", "never")] = None
    max_output_tokens: Annotated[
        Positive | None,
        _about("Limit of one answer with its reasoning. Unset: 16,000 or 32,000.", "lower"),
    ] = None
    max_parallel_requests: Annotated[Positive, _about("Model requests at once, for one review.", "lower")] = 4

    # Money
    max_cost_usd: Annotated[Amount, _about("Cap for one review.", "lower")] = 5
    max_pr_cost_usd: Annotated[Amount, _about("Cap for all reviews of one pull request.", "lower")] = 20
    input_price: Annotated[Amount | None, _about("USD per million prompt tokens; 0 if local.", "never")] = None
    output_price: Annotated[Amount | None, _about("USD per million answer tokens; 0 if local.", "never")] = None

    # How a review is done
    effort: Annotated[
        Literal["quick", "default", "deep"],
        _about("quick makes one call, default looks up code, and deep merges two passes."),
    ] = "default"
    phases: Annotated[
        Literal["combined", "parallel", "sequential"], _about("One call, or three focused ones at once or in turn.")
    ] = "combined"
    explore_steps: Annotated[Count, _about("Rounds of look-ups that the model may make; 0 for none.")] = 6
    verify: Annotated[
        bool | None,
        _about("Try to refute unsure and serious findings. By default only those that would block a merge."),
    ] = None
    review_instructions: Annotated[str, _about("Text added to every review prompt.")] = ""
    conventions_file: Annotated[str, _about("One more rule file to read in each folder. Empty for none at all.")] = (
        "AGENTS.md"
    )
    rules: Annotated[tuple[Rule, ...], _about("Named instructions by path.", "add")] = ()

    # What the model sees
    context_budget_tokens: Annotated[
        Annotated[int, Meta(ge=500)], _about("Ceiling for the diff and context of one request.", "lower")
    ] = 300_000
    max_diff_lines: Annotated[Positive, _about("Lines that one review reads. Files past it go unread.", "lower")] = (
        100_000
    )
    trace_related_files: Annotated[bool, _about("Show callers, definitions, tests and docs of what changed.")] = True
    type_checkers: Annotated[bool, _about("Run type checkers where a change alters what others use.")] = True
    max_related_files: Annotated[Count, _about("Files that related excerpts may come from.")] = 40
    max_related_docs: Annotated[Count, _about("Docs that name a changed path or symbol.")] = 4
    priority_docs: Annotated[Names, _about("Docs that are always shown.")] = ("README.md",)
    max_scan_files: Annotated[Count | None, _about("Files searched for uses, nearest first.")] = None
    max_scan_bytes: Annotated[Positive, _about("Larger files are not searched.")] = 1_048_576
    exclude_paths: Annotated[Names, _about("Folders that are not searched.")] = ()
    ignore: Annotated[Names, _about("Files that no model sees, as in `.gitignore`.", "add")] = ()

    # What is reported
    severity_threshold: Annotated[Severity, _about("Findings below this are dropped.")] = "low"
    inline_severity: Annotated[
        Severity, _about("Findings below this go in a folded list in the status comment, unless they block.")
    ] = "medium"
    min_confidence: Annotated[Confidence, _about("Findings less certain than this are dropped.")] = "medium"
    max_findings: Annotated[Count | None, _about("New findings shown in one run, most severe first.")] = None
    block_on: Annotated[Severity, _about("An open finding at or above this calls for changes.")] = "high"
    fail_on: Annotated[Severity | None, _about("An open finding this severe, or unread code, fails the check.")] = None
    verdicts: Annotated[bool, _about("Post the verdict as the review's state.", "never")] = False
    auto_approve: Annotated[bool, _about("Let a clean, complete review approve.", "never")] = False

    # Running a change's code
    checks: Annotated[
        tuple[str | Check, ...],
        Meta(description="Commands that run in a sandbox on base and head.", extra={"reach": "set", "split": "lines"}),
    ] = ()
    stop_on_failed_check: Annotated[bool, _about("Ask no model if the change breaks a check, or one cannot run.")] = (
        False
    )
    setup: Annotated[str, _about("A command that runs before checks and proofs, such as an install.")] = ""
    check_timeout_seconds: Annotated[Seconds, _about("Limit of `setup` and of each check.", "lower")] = 600
    prove: Annotated[bool, _about("Run a reproduction of each serious finding on base and head.")] = False
    max_proofs: Annotated[Count, _about("Findings that one review tries to reproduce.", "lower")] = 3

    # The sandbox
    sandbox: Annotated[
        Literal["auto", "bubblewrap", "docker", "podman", "slicer", "none"],
        _about("Where code runs. `auto` takes the first that works.", "never"),
    ] = "auto"
    trust_shared_kernel: Annotated[
        bool, _about("Run an outsider's code in bubblewrap or a container, not only in a microVM.", "never")
    ] = False
    sandbox_image: Annotated[str | None, _about("The image for Docker or Podman.", "never")] = None
    sandbox_tools: Annotated[Names, _about("More host folders that bubblewrap shows, read-only.", "never")] = ()
    sandbox_hosts: Annotated[Names, _about("Hosts that a sandbox may reach, such as `index.example`.", "never")] = ()
    sandbox_env: Annotated[dict[str, str], _about("Variables for every sandbox. Never a secret.", "never")] = {}
    sandbox_memory_mb: Annotated[Positive, _about("Memory of one sandbox, its files included.", "lower")] = 4096
    sandbox_disk_mb: Annotated[Positive, _about("Room for files in one sandbox.", "lower")] = 3072
    sandbox_processes: Annotated[Positive, _about("Processes and threads in one sandbox.", "lower")] = 2048
    sandbox_output_mb: Annotated[Positive, _about("A command that prints more is stopped.", "lower")] = 64
    sandbox_lifetime_seconds: Annotated[Seconds, _about("No sandbox lives longer.", "lower")] = 3600
    sandbox_clone_depth: Annotated[Positive, _about("Commits of history in a sandbox's checkout.", "lower")] = 1
    slicer_url: Annotated[str | None, _about("Slicer's API: a URL or the path of a socket.", "never")] = None
    slicer_token: Annotated[str | None, _about("The token for `slicer_url`.", "secret")] = None
    slicer_group: Annotated[str | None, _about("Slicer's host group, if it has several.", "never")] = None

    # Engines and prompts
    engine: Annotated[
        Literal["builtin", "opencode"], _about("The built-in review, or the opencode agent in a sandbox.", "never")
    ] = "builtin"
    opencode_path: Annotated[str | None, _about("opencode's Linux binary. By default from `PATH`.", "never")] = None
    opencode_timeout_seconds: Annotated[Seconds, _about("How long opencode has for a review.", "lower")] = 600
    screening_model: Annotated[
        str | None, _about("A small model that first checks the change for prompt injection.", "never")
    ] = None
    prompts_repository: Annotated[
        str | None, _about("A trusted git repository with instructions for each reviewed one.", "never")
    ] = None

    # Fetching
    max_clone_depth: Annotated[Positive, _about("Commits fetched in search of a merge base.", "never")] = 20_000
    max_repository_mb: Annotated[Positive, _about("A larger repository is refused.", "never")] = 10_000
    fetch_timeout_seconds: Annotated[Seconds, _about("Wall-clock limit of one fetch.", "never")] = 600

    # Who is served
    allowed_users: Annotated[
        Names | None, _about("Who may ask for a review or dismiss a finding, in place of the write check.", "never")
    ] = None
    outside_authors: Annotated[
        Literal["never", "labelled", "all"] | None,
        _about("Which outsiders' pull requests are reviewed. By default the service reviews none.", "never"),
    ] = None

    # The installation
    locked: Annotated[Names, _about("Settings that a repository's file may not change.", "never")] = ()
    marker_key: Annotated[
        str | None, _about("Signs the markers in nitless's comments. By default derived from the model key.", "secret")
    ] = None

    @property
    def wants_no_model(self) -> bool:
        return (self.model or "").strip().lower() == "none"

    @property
    def lookup_rounds(self) -> int:
        return 0 if self.effort == "quick" else self.explore_steps

    def __repr__(self) -> str:
        return "Settings(…)"  # Some fields are secrets.
