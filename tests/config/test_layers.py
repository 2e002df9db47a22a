import pytest

from nitless.config.layers import RepoFileError, SettingsLayers
from nitless.config.loader import from_variables, read_toml
from nitless.config.settings import Rule, Settings
from nitless.core.errors import UsageError
from nitless.core.ignore import IgnoreRules


def test_the_file_sits_between_the_operators_layers():
    layers = SettingsLayers(below={"phases": "parallel", "max_findings": 1}, above={"explore_steps": 0})
    settings = layers.resolve("max_findings = 7\nexplore_steps = 9").settings
    assert (settings.phases, settings.max_findings, settings.explore_steps) == ("parallel", 7, 0)


def test_a_file_as_people_save_it_works_like_a_clean_one():
    text = '\ufeff\r\nSeverity-Threshold = "MEDIUM"\r\n\r\nmax_cost_usd = "2"\r\npriority_docs = "a.md, b.md"\r\n'
    resolved = SettingsLayers().resolve(text + '[[Rules]]\r\nName = "n"\r\ntext = "t"\r\npaths = "src/**"\r\n')
    assert resolved.settings == Settings(
        severity_threshold="medium",
        max_cost_usd=2,
        priority_docs=("a.md", "b.md"),
        rules=(Rule("n", "t", ("src/**",)),),
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("max_cost = 1", ["'max_cost'", "Did you mean max_cost_usd?"]),
        ('block_on = "hgih"', ["block_on", "Did you mean high?"]),
        ("max_findings = -1", ["max_findings", ">= 0"]),
        ("max_cost_usd = nan", ["max_cost_usd"]),
        ('verify = "perhaps"', ["true or false"]),
        ("[review]\nverify = false", ["Remove the [review] line"]),
        ("verify = False", ["not valid TOML", "line 1"]),
        ("verify = true\nVerify = false", ["set twice"]),
        ('block_on = "low"\nseverity_threshold = "high"', ["Raise block_on"]),
        ("a = " + "[" * 5000, ["not valid TOML"]),
        ("a" + ". 'b'.c" * 100 + " = 1", ["more than 32 parts"]),
    ],
)
def test_a_mistake_names_the_file_the_key_and_a_hint(text, words):
    with pytest.raises(RepoFileError) as caught:
        SettingsLayers().resolve(text)
    [mistake] = caught.value.mistakes
    assert all(word in mistake for word in [".nitless.toml", *words]), mistake


RULE = '[[rules]]\nname = "n"\ntext = "t"\n'


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('conventions_file = "docs\\style.md" # HERE', "single quotes"),
        ('fail_on = "low"\nfail_on = "high" # HERE', "set twice"),
        ('fail_on = "low"\nFail-On = "high" # HERE', "set twice"),
        (f'{RULE}{RULE}fail_on = "high" # HERE', "Move it above"),
        (f'{RULE}path = "a" # HERE', "unknown key 'path'"),
        (f'{RULE}[[rules]] # HERE\nname = "n"', "text"),
        (f"{RULE}paths = ['a\\'] # HERE", "gitignore"),
        ("typo = 1 # HERE", "unknown key"),
        ('fail_on = "hihg" # HERE', "Did you mean high?"),
        ('ignore = [\n"a", # ["b"]\n"*a*b*c*d*e*f", # HERE\n"c"]', "stars"),
        ('ignore = [\n"a",\n"private\\new", # HERE\n]', "would miss"),
        ("ignore = ['private\\data'] # HERE", "would miss"),
        ('ignore = ["./private"] # HERE', "would miss"),
        ('ignore = [ # HERE\n"a",\n', "not valid TOML"),
        ('setup = """make # HERE\nverify = false\n', "not valid TOML"),
        ('severity_threshold = "high"\nblock_on = "low" # HERE', "Raise block_on"),
    ],
)
def test_a_mistake_stops_everything_and_names_its_line(text, words, newline):
    text = '\ufeff# Ours\nreview_instructions = """\ntypo = 1\n[[rules]]\n"""\n\n' + text
    line = text.partition("HERE")[0].count("\n") + 1
    with pytest.raises(RepoFileError, match=rf"^\.nitless\.toml, line {line}\b") as caught:
        SettingsLayers().resolve(text.replace("\n", newline))
    assert words in str(caught.value)


def test_a_repository_may_do_without_a_model():
    assert SettingsLayers(below={"model": "large"}).resolve('model = "none"').settings.wants_no_model


@pytest.mark.parametrize(
    "text",
    [
        'base_url = "https://elsewhere.example"',
        'api_key = "k"',
        "max_cost_usd = 6",
        "max_pr_cost_usd = 21",
        'model = "costly"',
        'fallback_model = "costly"',
        "auto_approve = false",
        'phases = "parallel"',
        'block_on = "critical"',
        'allowed_users = ["stranger"]',
        "input_price = 0",
    ],
)
def test_a_repository_can_widen_nothing(text):
    layers = SettingsLayers(below={"locked": ("phases",), "auto_approve": True, "allowed_models": ("cheap",)})
    resolved = layers.resolve(text)
    assert resolved.settings == layers.operator
    assert text.split()[0] in resolved.refusals[0]


def test_a_repository_may_lower_a_cap_pick_an_allowed_model_and_only_add_to_ignore():
    layers = SettingsLayers(below={"allowed_models": ("cheap",), "ignore": ("private/",)})
    settings = layers.resolve(
        'max_cost_usd = 1\nmodel = "cheap"\nignore = ["!private/", "!private/a.py", "*.snap"]'
    ).settings
    ignored = IgnoreRules(settings.ignore)
    assert (settings.max_cost_usd, settings.model) == (1, "cheap")
    assert ignored("private/a.py") and ignored("a.snap")


def test_a_later_layer_of_the_operator_wins_in_ignore():
    settings = SettingsLayers({"ignore": ("*.snap", "!a.snap")}, {"ignore": ("a.snap", "!b.snap")}).operator
    ignored = IgnoreRules(settings.ignore)
    assert [ignored(name) for name in ("a.snap", "b.snap", "c.snap")] == [True, False, True]


def test_a_high_threshold_alone_raises_the_bar_for_blocking():
    assert SettingsLayers(above={"severity_threshold": "critical"}).operator.block_on == "critical"


def test_variables_are_text():
    env = {
        "NITLESS_VERIFY": "No",
        "NITLESS_MODEL": "",
        "NITLESS_PRIORITY_DOCS": "",
        "NITLESS_CHECKS": "make a,b\nmake c",
        "NITLESS_EXTRA_BODY": '{"seed": 1}',
    }
    assert from_variables(Settings, env) == {
        "verify": False,
        "priority_docs": (),
        "checks": ("make a,b", "make c"),
        "extra_body": {"seed": 1},
    }


def test_a_bad_secret_is_not_echoed():
    with pytest.raises(UsageError, match="NITLESS_EXTRA_HEADERS") as caught:
        from_variables(Settings, {"NITLESS_EXTRA_HEADERS": "Authorization: canary"})
    assert "canary" not in str(caught.value)


def test_a_file_in_another_encoding_says_so(tmp_path):
    (tmp_path / "config.toml").write_text("verify = false", encoding="utf-16")
    with pytest.raises(UsageError, match="Save it as UTF-8"):
        read_toml(tmp_path / "config.toml")


def test_a_variable_that_is_not_utf8_is_named():
    with pytest.raises(UsageError, match="NITLESS_REVIEW_INSTRUCTIONS is not UTF-8"):
        from_variables(Settings, {"NITLESS_REVIEW_INSTRUCTIONS": "caf\udce9"})


def test_a_pattern_that_could_take_for_ever_to_match_is_refused():
    assert IgnoreRules(["**/*a*b*c*d*/*.py"])("x/abcd/y.py")
    with pytest.raises(UsageError, match="more than 5 stars"):
        IgnoreRules(["*a*a*a*a*a*b"])
