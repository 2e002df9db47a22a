import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nitless.core.secrets import redact
from nitless.core.secrets.providers import _LIBRARY_HINT, _library_rules
from nitless.core.secrets.scanner import scan
from tests.made_up_secrets import github_token, letters

HEX, DIGITS = "0123456789abcdef", "0123456789"
TOKENS = {
    "anthropic-api-key": f"sk-ant-api03-{letters(40)}-{letters(52)}AA",
    "discord-token": f"M{letters(25)}.{letters(6)}.{letters(38)}",
    "github-token": f"github_pat_{letters(22)}_{letters(59)}",
    "gitlab-token": f"glpat-{letters(27)}.01.{letters(9)}",
    "google-api-key": f"AIza{letters(35)}",
    "jwt": f"eyJ{letters(33)}.eyJ{letters(3000)}.{letters(43)}",
    "npm-token": f"npm_{letters(36)}",
    "openai-api-key": f"sk-proj-{letters(74)}_{letters(81)}",
    "openrouter-api-key": f"sk-or-v1-{letters(64, alphabet=HEX)}",
    "pypi-token": f"pypi-AgE{letters(150)}",
    "sendgrid-api-key": f"SG.{letters(22)}.{letters(43)}",
    "slack-token": f"xoxb-{letters(12, alphabet=DIGITS)}-{letters(13, alphabet=DIGITS)}-{letters(24)}",
    "stripe-key": f"sk_live_{letters(99)}",
}


@pytest.mark.parametrize("rule", TOKENS)
def test_a_providers_token_is_named_and_masked_to_its_end(rule):
    text = f"Use {TOKENS[rule]}. Then go on."
    assert [(secret.rule, secret.is_sure) for secret in scan(text)] == [(rule, True)]
    assert redact(text) == "Use [secret]. Then go on."


def test_every_token_of_a_long_line_is_masked():
    assert redact(",".join(map(github_token, range(200)))) == ",".join(["[secret]"] * 200)


@pytest.mark.parametrize(
    "around",
    [
        "aws_secret_access_key = {}",
        '"apiKey": "{}",',
        "token: {}",
        'password: str = "{}"',
        "'secret' => '{}'",
        "<password>{}</password>",
        'settings.put("password", "{}")',
        "curl -u deploy:{} https://ci.corp.io",
        'İİ {{\\"password\\": \\"{}\\"}}',
    ],
    ids=ascii,
)
def test_a_value_after_a_keyword_is_masked_once(around):
    safe = around.format("[secret]")
    assert redact(around.format(letters(40))) == safe == redact(safe)


@pytest.mark.parametrize(
    "code",
    [
        '<label for="password">Password</label>',
        "client.get(url, HTTP_X_API_KEY=api_key)",
        "DB_PASSWORD: ${DB_PASSWORD:?not set}",
        '"password": "Enter your password"',
        'cache_key = "user_profile"',
        "secret = config.oauth2.secret",
    ],
)
def test_code_beside_a_keyword_is_left(code):
    assert redact(code) == code


def test_ordinary_text_does_not_load_the_library():
    text = f"HTTP_203_NON_AUTHORITATIVE_INFORMATION at /acme/shop/commit/{letters(40, alphabet=HEX)}"
    code = f"import sys, nitless.core.secrets as s; s.redact({text!r}); sys.exit('detect_secrets' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("pattern", [pattern for _, pattern in _library_rules()], ids=lambda each: each.pattern[:12])
@settings(max_examples=15)
@given(st.data())
def test_the_library_is_consulted_for_every_text_that_its_patterns_match(pattern, data):
    text = data.draw(st.from_regex(pattern, alphabet=st.characters(max_codepoint=127)))
    assert _LIBRARY_HINT.search(text)
