import pytest

from nitless.config.loader import declared_settings
from nitless.core.errors import UsageError
from nitless.core.pulls import RepoRef
from nitless.service.config import ALL_SETTINGS, load_config

SITE = "https://git.example.invalid"
ONE_FORGE = {"GITEA_URL": SITE, "GITEA_TOKEN": "canary-token"}


@pytest.fixture
def load(tmp_path):
    def load(text, env=ONE_FORGE, **variables):
        (tmp_path / "nitless.toml").write_bytes(text.encode())
        return load_config(tmp_path / "nitless.toml", env | {f"NITLESS_{k.upper()}": v for k, v in variables.items()})

    return load


def test_settings_layer_from_global_to_the_repositorys_own_file(load):
    config = load(
        """\ufeff
        model = "from-file"\r
        max_cost_usd = 3
        ignore = ["secrets/"]
        locked = ["verify"]
        allowed_models = ["small"]
        [repository."Acme/API"]
        max-cost-usd = 2
        ignore = ["keys/"]
        [repository."acme/*"]
        max_cost_usd = 9
        mode = "ON_REQUEST"
        """,
        model="from-variable",
    )
    api, web, other = (config.repo_config(RepoRef(SITE, name)) for name in ("acme/api", "acme/web", "lab/api"))

    assert [repo_config.settings.max_cost_usd for repo_config in (api, web, other)] == [2, 9, 3]
    assert [repo_config.policy.mode for repo_config in (api, web, other)] == ["on_request", "on_request", "on_ready"]
    assert (api.settings.model, api.settings.ignore) == ("from-variable", ("secrets/", "keys/"))
    assert api.layers.resolve('model = "small"\nmax_cost_usd = 1').settings.model == "small"
    widened = api.layers.resolve('model = "large"\nmax_cost_usd = 50\nverify = false\nallowed_users = ["stranger"]')
    assert widened.settings == api.settings
    with pytest.raises(UsageError, match="unknown key 'mode'"):
        api.layers.resolve('mode = "auto"')


def test_only_mode_auto_unlocks_approval(load):
    config = load('auto_approve = true\n[repository."acme/api"]\nmode = "auto"')

    assert config.repo_config(RepoRef(SITE, "acme/api")).settings.auto_approve
    assert not config.repo_config(RepoRef(SITE, "acme/web")).settings.auto_approve


def test_two_forges_of_one_kind_each_have_their_own_token_secret_and_users(load):
    env = ONE_FORGE | {"LAB_GITEA_URL": "https://lab.example.invalid/", "LAB_GITEA_TOKEN": "canary-other"}
    config = load(
        '[forge.lab]\nkind = "gitea"\nallowed_users = ["author"]', env, webhook_secret="a", lab_webhook_secret="b"
    )

    first, lab = config.forges.values()
    assert [(f.name, f.env["GITEA_TOKEN"], f.webhook_secret) for f in (first, lab)] == [
        ("gitea", "canary-token", "a"),
        ("lab", "canary-other", "b"),
    ]
    assert [config.repo_config(RepoRef(f.site, "acme/api")).settings.allowed_users for f in (first, lab)] == [
        None,
        ("author",),
    ]
    assert "canary" not in repr((config, lab, config.repo_config(RepoRef(SITE, "a/b"))))


@pytest.mark.parametrize(
    ("text", "env", "message"),
    [
        ("repositores = []", {}, "Did you mean repositories?"),
        ('mode = "on-ready"', {}, "Did you mean on_ready?"),
        ('repositories = ["https://github.com/acme/api"]', {}, "Write owner/repo"),
        ('allowed_users = ["*"]', {}, "takes no wildcard"),
        ('[repository."acme/api"]\nacl = ["acme"]', {}, "is not an ACL line"),
        ('acl_file = "/nowhere/acl"', {}, "cannot be read"),
        ('[repository."acme/api"]\ndaily_cap_usd = 1', {}, "Move it above the first table"),
        ('[repository."acme/api"]\n[repository."Acme/API"]', {}, "two tables for acme/api"),
        ("max_cost_usd = 1\nmax-cost-usd = 9", {}, "is set twice"),
        ('repository = "acme/api"', {}, "holds tables"),
        ('[forge.lab]\nkind = "gitea"', {}, "Set LAB_GITEA_TOKEN"),
        ("[forge.lab]", {}, "set kind to one of"),
        ('allowed_users = ["author"]', {"GITHUB_TOKEN": "canary"}, "another person on each forge"),
        ('[repository."acme/*"]\nallowed_users = ["author"]', {"GITHUB_TOKEN": "canary"}, "Move allowed_users"),
        ('autofix_bots = ["helper"]', {"GITHUB_TOKEN": "canary"}, "Move autofix_bots"),
    ],
)
def test_a_mistake_stops_the_start_and_gives_a_hint(load, text, env, message):
    with pytest.raises(UsageError, match=message.replace("?", r"\?")):
        load(text, ONE_FORGE | env)


def test_no_two_settings_share_a_name():
    names = [name for kind in ALL_SETTINGS for name in declared_settings(kind)]

    assert len(names) == len(set(names))
