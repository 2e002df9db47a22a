import pytest

from nitless.service.config import load_config
from nitless.service.stored_env import effective_variables

FORGE = {"GITHUB_SERVER_URL": "https://code.example.invalid", "GITHUB_TOKEN": "typed", "GITHUB_CLIENT_SECRET": "typed"}
MODEL = {"NITLESS_BASE_URL": "https://model.example.invalid/v1", "NITLESS_API_KEY": "typed"}


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        ({"OPENAI_API_KEY": "real", "GITHUB_TOKEN": " "}, FORGE | MODEL),
        ({"GH_TOKEN": "for github.com"}, MODEL),
        ({"GITHUB_SERVER_URL": "https://other.example.invalid"}, MODEL),
        (
            {"GITHUB_SERVER_URL": "https://code.example.invalid/", "GITHUB_TOKEN": "real"},
            MODEL | {"GITHUB_CLIENT_SECRET": "typed"},
        ),
        ({"NITLESS_API_KEY": "for another server"}, FORGE),
        ({"NITLESS_BASE_URL": "https://other.example.invalid/v1"}, FORGE),
    ],
)
def test_a_later_variable_sends_no_secret_to_another_address(host, expected):
    assert effective_variables(FORGE | MODEL, load_config(None, host)) == expected
