import pytest

from nitless.config.settings import Rule, Settings
from nitless.context.conventions import all_rules, formats, load_conventions
from nitless.git.local import open_clone

CODERABBIT = """\
reviews:
  path_instructions:
    - path: "**/*.{py,pyi}"
      instructions: |
        rabbit-yes
    - instructions: rabbit-no
      path: "web/**"
"""
NESTED = '[[rules]]\nname = "a"\ntext = "nested-yes"\npaths = ["v1/*.py"]\n'
NESTED += '[[rules]]\nname = "b"\ntext = "nested-no"\npaths = ["/a.py"]\n'


def load(work, files, paths=("api/v1/a.py",), tokens=8000, **settings):
    commit = work.commit(files)
    with open_clone(work.path) as clone:
        found = load_conventions(clone.repo, commit, paths, Settings(**settings), tokens)
    return "\n".join(excerpt.text for excerpt in found.excerpts), {file.path: file.outcome for file in found.files}


def test_every_kind_of_rule_file_is_read_for_the_changed_paths_only(work):
    plain = ["AGENTS.md", "CLAUDE.md", "REVIEW.md", "api/agents.md", "api/v1/CLAUDE.md", "api/.cursor/BUGBOT.md"]
    plain += [".colony/conventions.md", ".github/copilot-instructions.md", ".github/AGENTS.md", "api/docs/style.md"]
    applying = {path: f"{path}-yes" for path in plain} | {
        ".cursor/rules/deep/py.mdc": "\ufeff---\r\nglobs: *.py,src/**\r\n---\r\ncursor-yes",
        "api/.cursor/rules/v1.mdc": "---\nglobs: v1/**\n---\nrelative-yes",
        ".github/instructions/py.instructions.md": '---\napplyTo: "**/*.py"\n---\ncopilot-yes',
        ".coderabbit.yaml": CODERABBIT,
        "api/.nitless.toml": f'ignore = ["**"]\n{NESTED}',
    }
    others = {
        "web/AGENTS.md": "web-no",
        "web/.cursor/rules/all.mdc": "---\nalwaysApply: true\n---\nweb-no",
        ".cursor/rules/manual.mdc": "---\ndescription: On request\nglobs:\nalwaysApply: false\n---\nmanual-no",
        ".github/instructions/agent.instructions.md": "---\napplyTo: '**'\nexcludeAgent: code-review\n---\nagent-no",
        "api/v1/.nitless.toml": "[[rules]]\nname = ",
        ".github/workflows/ci.yml": "",
    }

    paths = ["api/v1/a.py", ".github/workflows/ci.yml"]
    text, outcomes = load(work, applying | others, paths, conventions_file="docs/style.md")

    assert (text.count("-yes"), "-no" in text) == (len(applying), False)
    assert "not valid TOML" in outcomes.pop("api/v1/.nitless.toml")
    assert outcomes == dict.fromkeys(applying, "read")
    assert list(load(work, {"x": ""}, conventions_file="")[1]) == ["api/.nitless.toml", "api/v1/.nitless.toml"]
    with open_clone(work.path) as clone:
        rules = all_rules(clone.repo, clone.commit("HEAD"), Settings(rules=(Rule("root", "Text"),)))
        assert [(folder, rule.name) for folder, rule in rules] == [("", "root"), ("api", "a"), ("api", "b")]


def test_imports_stop_at_cycles_depth_the_trees_edge_and_withheld_files(work, tmp_path):
    (tmp_path / "outside.md").write_text("PRIVATE")
    (work.path / "out.md").symlink_to(tmp_path / "outside.md")
    (work.path / "env.md").symlink_to(".env")
    root = "See @docs/1.md. @.env @env.md @out.md @../outside.md @~/mine.md @hidden.md, `@code.md`, me@code.md, @ann"
    chain = {f"docs/{n}.md": f"depth-{n} @{n + 1}.md @../CLAUDE.md" for n in range(1, 8)}
    private = dict.fromkeys((".env", "hidden.md", "code.md"), "PRIVATE")

    text, outcomes = load(work, {"CLAUDE.md": root, "AGENTS.md": root} | chain | private, ignore=("hidden.md",))

    assert ("PRIVATE" in text, text.count("See "), text.count("depth-")) == (False, 1, 5)
    unread = {path for path, outcome in outcomes.items() if outcome != "read"}
    assert unread == {".env", "env.md", "out.md", "../outside.md", "~/mine.md", "hidden.md", "docs/6.md"}


def test_review_rules_get_room_before_build_instructions(work):
    agents = f"# Guide\n## Build\n{'make ' * 2000}\n## Style\nstyle-rule\n## Review guidelines\nreview-rule"
    files = {"AGENTS.md": agents, "REVIEW.md": "check " * 500, "CLAUDE.md": f"## Setup\n{'pip ' * 3000}"}

    text, outcomes = load(work, files, tokens=900)

    assert (text.count("check"), "style-rule" in text, "review-rule" in text, len(text) < 3700) == (500, *[True] * 3)
    assert outcomes == {"REVIEW.md": "read", "AGENTS.md": "cut", "CLAUDE.md": "not read: other rules filled the budget"}


@pytest.mark.parametrize(
    "header",
    [
        "globs: *.rs,src/**",
        'globs: "*.rs, *.ts"',
        "globs: ['*.rs', '**/*.{js,ts}']",
        "globs:\n  - '*.rs' # Rust\n  - ./src/*.ts",
        "description: Note: a colon\nglobs: **/*.@(ts|tsx)\nalwaysApply: false",
        "description:\nglobs:\nalwaysApply: false\n---\n---\nglobs: *.ts",
    ],
)
def test_globs_are_read_as_people_write_them(header):
    rule = formats.cursor_rule(f"---\n{header}\n---\nBody\n---\nMore")
    assert rule.text == "Body\n---\nMore"
    assert [formats.matches_any(rule.paths, [path]) for path in ("src/a.ts", "lib/a.go")] == [True, False]


def test_path_instructions_are_read_from_invalid_yaml():
    broken = CODERABBIT.replace('"**/*.{py,pyi}"', "**/*.{py,pyi}") + "chat:\n  auto_reply: true\n"
    expected = [Rule("", "rabbit-yes", ("**/*.{py,pyi}",)), Rule("", "rabbit-no", ("web/**",))]
    assert formats.coderabbit_rules(broken) == formats.coderabbit_rules(CODERABBIT) == expected


def test_half_of_a_surrogate_pair_in_yaml_is_replaced():
    [rule] = formats.coderabbit_rules('path_instructions: [{path: a, instructions: "Be brief \\ud83d"}]')
    assert rule.text == "Be brief \ufffd"


@pytest.mark.parametrize("escape", ["\\U00110000", "\\UFFFFFFFF"])
def test_an_escape_beyond_unicode_is_read_as_it_was_typed(escape):
    [rule] = formats.coderabbit_rules(f'path_instructions:\n  - path: a\n    instructions: "Avoid {escape}"')
    assert rule.text == f"Avoid {escape}"
