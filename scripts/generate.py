"""The files that are made from the declaration of the settings."""

import json
from pathlib import Path

import msgspec
from msgspec import inspect

from nitless.action.inputs import MEANINGFUL_WHEN_EMPTY, NOT_SET, ActionInputs
from nitless.config.loader import SettingInfo, declared_settings
from nitless.config.settings import Settings

ROOT = Path(__file__).resolve().parent.parent
TABLE_HEAD = "| Setting | Default | Meaning | In `.nitless.toml` |\n|---|---|---|---|\n"
REACH = {"set": "yes", "lower": "lower only", "add": "adds", "pick": "if allowed", "never": "no", "secret": "secret"}
OUTPUTS = {
    "findings_count": "New findings posted, after all filters.",
    "review_url": "The posted review. Empty if there is none.",
    "model_used": "The models whose answers were accepted, comma-separated.",
    "skipped_reason": "Why the review was skipped. Empty otherwise.",
}
ACTION = """\
# Made by scripts/generate from the settings. An input that is left out falls to .nitless.toml, then to its default.
name: nitless
description: Review a pull request, and find what it breaks outside its diff.
branding:
  icon: check-circle
  color: green

inputs:
{inputs}
outputs:
{outputs}
runs:
  using: composite
  steps:
    - id: runner
      name: Look for Python
      shell: bash
      run: |
        if [ "$RUNNER_OS" = Windows ]; then
          echo "::error title=nitless::The Action needs a Linux or macOS runner. Set runs-on: ubuntu-latest."
          exit 2
        fi
        case $(python3 -I -c 'import sys; print(sys.implementation.cache_tag + sys.abiflags)' 2>/dev/null) in
          cpython-31[1-4]) echo "python=$(command -v python3)" >> "$GITHUB_OUTPUT" ;;
        esac
    - id: setup
      if: steps.runner.outputs.python == ''
      uses: actions/setup-python@ece7cb06caefa5fff74198d8649806c4678c61a1 # v6.3.0
      with:
        python-version: "3.13"
        update-environment: false
    - id: review
      name: Review
      shell: bash
      run: |
        if [ -n "$INSTALLED_PYTHON" ]; then # Outside a hosted runner's own folders, it cannot find its library.
          export LD_LIBRARY_PATH="${{INSTALLED_PYTHON%/bin/*}}/lib${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"
        fi
        exec "$GITHUB_ACTION_PATH/scripts/nitless" action
      env:
        INSTALLED_PYTHON: ${{{{ steps.setup.outputs.python-path }}}}
        NITLESS_PYTHON: ${{{{ steps.runner.outputs.python || steps.setup.outputs.python-path }}}}
{env}"""


def action() -> str:
    inputs = [*declared_settings(ActionInputs).values(), *declared_settings(Settings).values()]
    extras = {"github_token": "    required: true\n"} | dict.fromkeys(
        MEANINGFUL_WHEN_EMPTY, f"    default: {NOT_SET}\n"
    )
    return ACTION.format(
        inputs="".join(
            f"  {i.name}:\n    description: {json.dumps(i.about)}\n{extras.get(i.name, '')}" for i in inputs
        ),
        outputs="".join(
            f"  {name}:\n    description: {about}\n    value: ${{{{ steps.review.outputs.{name} }}}}\n"
            for name, about in OUTPUTS.items()
        ),
        env="".join(f"        INPUT_{i.name.upper()}: ${{{{ inputs.{i.name} }}}}\n" for i in inputs),
    )


def row(setting: SettingInfo) -> str:
    default = "" if setting.default in (None, "", (), {}) else f"`{json.dumps(setting.default)}`"
    listed = ", ".join(f"`{choice}`" for choice in setting.choices)
    choices = f" One of {listed}." if isinstance(setting.shape, inspect.LiteralType) else ""
    return f"| `{setting.name}` | {default} | {setting.about}{choices} | {REACH[setting.reach]} |\n"


def settings_page() -> str:
    introduction = (ROOT / "docs/settings.md").read_text(encoding="utf-8").partition(TABLE_HEAD)[0]
    return introduction + TABLE_HEAD + "".join(map(row, declared_settings(Settings).values()))


def schema() -> str:
    definitions = msgspec.json.schema(Settings)["$defs"]
    allowed = {
        name: {key: value for key, value in field.items() if key != "default"}
        for name, field in definitions.pop("Settings")["properties"].items()
        if declared_settings(Settings)[name].reach not in ("never", "secret")
    }
    document = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": ".nitless.toml",
        "type": "object",
        "properties": allowed,
        "additionalProperties": False,
        "$defs": definitions,
    }
    return json.dumps(document, indent=2) + "\n"


FILES = {"action.yml": action, "docs/settings.md": settings_page, "nitless.schema.json": schema}

if __name__ == "__main__":
    for name, make in FILES.items():
        (ROOT / name).write_text(make(), encoding="utf-8")
