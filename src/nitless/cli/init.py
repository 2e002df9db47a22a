"""`nitless init`: write a CI recipe into a repository, set up a coding agent, or create the GitHub App."""

import os
import re
from importlib.resources import files
from pathlib import Path
from string import Template

import click

from nitless.cli.agent_setup import AGENTS, set_up_agent
from nitless.core.errors import NitlessError, UsageError
from nitless.core.files import write_atomically
from nitless.core.pulls import RepoRef
from nitless.forges.connect import parse_repo_url
from nitless.forges.kinds import KINDS
from nitless.git.local import open_clone
from nitless.llm.endpoint import VENDORS
from nitless.publish.target_check import REQUIRE_CHECKS

# One file for each kind of forge, and for some a second for forks.
# The first line is "Save as", "Append to" or "Add to", and where it belongs.
RECIPES = files("nitless.cli") / "recipes"
_PROVIDERS = {str(vendor.provider): vendor for vendor in VENDORS}
_READ_TOKEN = "READ_NITLESS_TOKEN"
# The CI job's own token, used to install a private copy of nitless from the same forge if `_READ_TOKEN` is not set.
_JOB_TOKENS = {"gitlab": "CI_JOB_TOKEN", "gitea": "GITEA_TOKEN", "bitbucket": "BITBUCKET_TOKEN"}
_CHECKOUT = """\
uses: actions/checkout@d23441a48e516b6c34aea4fa41551a30e30af803 # v6.1.0
        with:
          repository: {repository}
          ref: "{ref}"
          token: ${{{{ secrets.{token} }}}}
          persist-credentials: false
      - uses: ./"""


@click.command("init")
@click.option("--repo", type=click.Path(path_type=Path), default=".", help="The git repository.")
@click.option("--forge", type=click.Choice(list(KINDS), case_sensitive=False), help="By default that of origin.")
@click.option("--provider", type=click.Choice(list(_PROVIDERS), case_sensitive=False), help="Whose model key CI has.")
@click.option("--action", metavar="OWNER/NAME@REF", help="Where nitless is hosted. By default beside the repository.")
@click.option("--private-copy", is_flag=True, help="On GitHub: fetch nitless with a token that may read it.")
@click.option("--force", is_flag=True, help="Replace a recipe or a skill that is there.")
@click.option("--agent", type=click.Choice(list(AGENTS), case_sensitive=False), help="Set up this coding agent.")
@click.option("--stop-hook", is_flag=True, help="With --agent: tell it what it broke whenever it ends a turn.")
@click.option("--app", "app_url", metavar="URL", help="Create the GitHub App for the service at this public address.")
@click.option("--organisation", "--organization", help="With --app: who owns it. By default your own account.")
@click.option("--name", help="With --app: its name, which is also the bot's.")
@click.option("--sessions", is_flag=True, help="With --app: let agent sessions push and answer on issues.")
@click.option("--output", type=click.Path(path_type=Path), help="With --app: the folder for its key and variables.")
@click.option("--port", type=click.IntRange(0, 65_535), default=0, help="With --app: a loopback port, for a tunnel.")
def command(
    repo: Path,
    forge: str | None,
    provider: str | None,
    action: str | None,
    private_copy: bool,
    force: bool,
    agent: str | None,
    stop_hook: bool,
    app_url: str | None,
    organisation: str | None,
    name: str | None,
    sessions: bool,
    output: Path | None,
    port: int,
) -> None:
    """Write a CI workflow, or with --agent set up a coding agent, or with --app create the GitHub App."""
    if agent and (forge or provider or action or private_copy or app_url):
        raise UsageError("--agent does not go with the flags for CI or the GitHub App. Run init once for each.")
    if stop_hook and not agent:
        raise UsageError(f"--stop-hook is for a coding agent. Add --agent: {', '.join(AGENTS)}.")
    if app_url:
        from nitless.cli.app_setup import create_app

        create_app(app_url, organisation=organisation, name=name, sessions=sessions, folder=output, port=port)
    elif organisation or name or sessions or output or port:
        raise UsageError("Those flags are for the GitHub App. Add --app with the service's public address.")
    elif agent:
        set_up_agent(repo, agent, stop_hook=stop_hook, force=force)
    else:
        _write_recipe(repo, forge, provider, action, private_copy=private_copy, force=force)


def _write_recipe(
    repo: Path, kind: str | None, provider: str | None, action: str | None, *, private_copy: bool, force: bool
) -> None:
    with open_clone(repo) as clone:
        if not clone.has_work_tree:
            raise UsageError(f"{repo} has no work tree. Run this in a checkout.")
        top, origin = clone.top, clone.remote_url("origin")
    kind, origin_repo = _forge_of(origin, kind)
    source = action or f"{origin_repo.name.partition('/')[0]}/nitless@main"
    key = _key_variable(provider)
    values = _addresses(source, kind, origin_repo.site, private_copy=private_copy)
    values |= {"key_input": key.lower(), "key_variable": key}
    recipes = (RECIPES / f"{kind}.yml", RECIPES / f"{kind}-forks.yml")
    texts = [recipe.read_text(encoding="utf-8") for recipe in recipes if recipe.is_file()]
    done = [_write_file(top, Template(text).safe_substitute(values), force=force) for text in texts]
    click.echo(f"{' '.join(done)} Next:")
    if not action:
        click.echo(f"- It runs {source}. Push a copy of nitless there, or name another place in the file.")
    click.echo(f"- {_private_copy_step(kind, private_copy=private_copy)}")
    click.echo(f"- Add your model key to the repository's CI secrets, as {key}.")
    if (token := KINDS[kind].token_variables[0]) in texts[0].splitlines()[1]:
        click.echo(f"- Add an access token there too, as {token}. The job's own may not comment.")
    click.echo("- Commit both files." if len(texts) > 1 else "- Commit the file.")
    if len(texts) > 1:
        click.echo(f"- To block merges, set fail_on in .nitless.toml. {REQUIRE_CHECKS}")
    if kind == "gitea":
        click.echo("- For a fork to get those checks, add a bot account's token to the CI secrets, as NITLESS_TOKEN.")


def _write_file(top: Path, recipe: str, *, force: bool) -> str:
    """Returns a message that says what was done."""
    heading, _, text = recipe.partition("\n")
    how, _, name = heading.removeprefix("# ").rpartition(" ")
    path = top / name
    if path.is_symlink() or not path.resolve().is_relative_to(top.resolve()):
        raise UsageError(f"{path} goes through a link. Remove the link.")
    try:
        return _install(text, path, how, force=force).format(name)
    except OSError as error:
        raise NitlessError(f"{name} cannot be written: {error.strerror}. It was not changed.") from error


def _forge_of(origin: str, kind: str | None) -> tuple[str, RepoRef]:
    """For a remote on no known forge, the repository is a placeholder."""
    try:
        found, origin_repo = parse_repo_url(origin, os.environ)
    except UsageError:
        if kind is None:
            hint = f"Pass --forge: {', '.join(KINDS)}."
            raise UsageError(f"The remote origin does not show which forge this is. {hint}") from None
        return kind, RepoRef("https://github.com", "OWNER/NAME")
    if not KINDS[kind or found].has_ci(origin_repo.site):
        raise UsageError(f"There is no CI recipe for this {KINDS[kind or found].title}. Use `nitless serve`.")
    return kind or found, origin_repo


def _key_variable(provider: str | None) -> str:
    with_key = (vendor for vendor in VENDORS if os.environ.get(vendor.key_variable))
    return (_PROVIDERS[provider] if provider else next(with_key, VENDORS[0])).key_variable


def _addresses(source: str, kind: str, site: str, *, private_copy: bool) -> dict[str, str]:
    """How a workflow's step names nitless, and how pip does."""
    if not re.fullmatch(r"[\w.:-]+/[\w./:~-]+@[\w./-]+", source):
        raise UsageError("--action needs a repository and a version, such as acme/nitless@v1.")
    action = source.removeprefix(f"{site}/").replace(".git@", "@")
    if kind == "github" and "://" in action:
        raise UsageError(f"GitHub runs only actions from its own site. Push nitless to {site}, and name it there.")
    repository, _, ref = action.rpartition("@")
    uses = _CHECKOUT.format(repository=repository, ref=ref, token=_READ_TOKEN) if private_copy else f"uses: {action}"
    url = source if "://" in source else f"{site}/{source}"
    url = re.sub(r"(\.git)?@(?=[^@]*$)", ".git@", url)  # Without it, GitLab answers with a redirect.
    # The job's own token goes to no other site. GitLab and Bitbucket each accept it only with their own user name.
    job_token = _JOB_TOKENS.get(kind) if url.startswith(f"{site}/") else None
    user = "gitlab-ci-token" if job_token and kind == "gitlab" else "x-token-auth"
    password = f"${{{_READ_TOKEN}:-{f'${job_token}' if job_token else ''}}}"
    return {"uses": uses, "package": "git+" + re.sub(r"^https?://", rf"\g<0>{user}:{password}@", url)}


def _private_copy_step(kind: str, *, private_copy: bool) -> str:
    add_token = f"a token that may read it to the CI secrets, as {_READ_TOKEN}."
    if kind != "github":
        return f"If that copy of nitless is private and the job's own token may not read it, add {add_token}"
    if private_copy:
        return f"For that copy of nitless, add {add_token}"
    return (
        "If that copy of nitless is private, share it under its Settings > Actions > General > Access. "
        "A public repository, or another owner's, needs `nitless init --private-copy --force` instead."
    )


def _install(text: str, path: Path, how: str, *, force: bool) -> str:
    """Write the recipe and return a message, with `{}` for the file's name.

    A file that holds the project's other jobs is never replaced.
    """
    before = path.read_bytes() if path.exists() else b""
    if how != "Save as" and before.strip():
        if b"nitless review" in before:
            return "{} runs nitless already."
        if how != "Append to":
            click.echo(text)
            return "{} is there already, so merge the above into it."
        added = f"\n{text}" if before.endswith(b"\n") else f"\n\n{text}"
        write_atomically(path, before + added.replace("\n", "\r\n" if b"\r\n" in before else "\n").encode())
        return "Added a job to {}. If its `stages` has no `test`, name one that it has."
    if before.strip() and not force and before.replace(b"\r\n", b"\n") != text.encode():
        raise UsageError(f"{path} is there already, and differs. Pass --force to replace it.")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, text.encode())
    return "Wrote {}."
