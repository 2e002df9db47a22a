import json
from pathlib import Path

from nitless.config.loader import declared_settings
from nitless.config.policy import Policy
from nitless.config.service import ServiceSettings
from nitless.config.sessions import SessionSettings
from nitless.service.config import load_config

PAGE = (Path(__file__).parents[2] / "docs/service-settings.md").read_text()


def test_every_service_setting_is_documented_with_its_default():
    for setting in (
        it for kind in (Policy, SessionSettings, ServiceSettings) for it in declared_settings(kind).values()
    ):
        default = "" if setting.default in (None, (), "") else f"`{json.dumps(setting.default)}`"
        assert f"| `{setting.name}` | {default} | {setting.about}" in PAGE


def test_the_sample_file_loads(tmp_path):
    (file := tmp_path / "nitless.toml").write_text(PAGE.split("```toml\n")[1].partition("```")[0])

    config = load_config(file, {"LAB_GITEA_URL": "https://lab.example.invalid", "LAB_GITEA_TOKEN": "canary"})

    assert [forge.name for forge in config.forges.values()] == ["lab"]
