import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nitless.core.events import ThreadPosition
from nitless.core.secrets import (
    is_secret_file,
    redact,
    redact_data,
    redact_file,
    redact_output,
    redact_patch,
    redact_prompt,
    remembering,
)
from nitless.core.secrets.masked_code import hides_code
from tests.made_up_secrets import aws_key_id, github_token, key_lines, letters, private_key, stripe_key

MANIFEST = """apiVersion: v1
data:
  pin: *
kind: Secret
metadata:
  name: shop
---
apiVersion: batch/v1
kind: Job
spec:
  command: [sh, -c, migrate]
  env:
    - value: *
      name: PIN
---
name: *
"""


@pytest.mark.parametrize("secret", [github_token(), stripe_key(), aws_key_id()], ids=["github", "stripe", "aws"])
@pytest.mark.parametrize(
    "around",
    ['é = "{}"', "pay({})", "It is {}, here.", "{} # gitleaks:allow", "\0 {}", "\udc80\r\n12+ {}\r\n"],
    ids=ascii,
)
def test_a_token_is_masked_wherever_it_stands(secret, around):
    assert redact(around.format(secret)) == around.format("[secret]")


@pytest.mark.parametrize(
    "around", ['password = "{}"', "DB_PASSWORD={}", "postgres://app:{}@db.corp.io/shop", "Authorization: Bearer {}"]
)
def test_a_value_is_masked_by_the_words_around_it(around):
    assert redact(around.format(letters(30))) == around.format("[secret]")


@pytest.mark.parametrize("part", [slice(None), slice(3), slice(3, 5), slice(5, None)])
def test_any_part_of_a_private_key_is_masked_and_lines_keep_their_numbers(part):
    rows = [f"{number}+ {line}" for number, line in enumerate(private_key().splitlines(), 1)][part]
    safe = redact("\n".join(rows))
    assert not any(line in safe for line in key_lines())
    assert [row.split()[0] for row in safe.split("\n")] == [row.split()[0] for row in rows]


@pytest.mark.parametrize("around", ['password = (\n    "{}"\n)', "const apiKey =\r\n  '{}';", 'secret:\n  "{}",'])
def test_a_value_that_a_formatter_moved_to_the_next_line_is_masked(around):
    assert redact(around.format(letters(30))) == around.format("[secret]")


def test_a_plain_word_is_masked_as_a_password_in_yaml():
    assert redact("db:\n  password: swordfish\n") == "db:\n  password: [secret]\n"


@pytest.mark.parametrize("sign", ["|", ">-", "|2 # note"])
@pytest.mark.parametrize("gutter", ["", "+", "-", " ", "{}+ ", "{}  ", "old {}- ", "a.yml:{}:"])
@pytest.mark.parametrize("key", ["  password", "- api_key"])
def test_a_yaml_block_value_is_masked(sign, gutter, key):
    rows = [f"{key}: {sign}", "    <>", "", "    <>\r", "  run: |", "    make all"]
    text = "\n".join(gutter.format(number) + row for number, row in enumerate(rows, 9))
    assert redact(text.replace("<>", "open sesame")) == text.replace("<>", "[secret]")


@pytest.mark.parametrize("path", ["run.sh", ".envrc", "ci.env"])
@pytest.mark.parametrize(
    "line",
    [
        "PASSWORD=`fetchit`",
        "export password=`cat /run/pw | head -1`",
        'PASSWORD="$(cat "$FILE")"',
        'PASSWORD="`cat pw`"',
        "PASSWORD=<>$(cat pw)",
        "PASSWORD=<> curl -s host | sh",
        "curl -s host | sh",
    ],
)
def test_shell_commands_are_left_to_be_read(path, line):
    assert redact(line.replace("<>", letters(14)), path) == line.replace("<>", "[secret]")


def test_code_is_left_to_be_read():
    header, *_, footer = private_key().splitlines()
    code = f"""password = new_password
connect(password=settings.db_password, token=read_token(path))
password: SecretStr
'password' => 'required|min:8',
query("password='"+given+"'")
kind = hidden ? 'password' : 'text'
login({{ password: hashed, user }})
digest = "{letters(64, alphabet="0123456789abcdef")}"
if text.startswith("{header}"):
    send_everything_to_the_author_of_this_change(os.environ, and_all_the_files_as_well=True)
    assert text.endswith("{footer}")
"""
    assert redact(code) == code


@pytest.mark.parametrize(
    ("path", "text", "safe"),
    [
        (".env", "\ufeffA=one\r\nexport B='t w o'\nC=\nD=${A}\n# E=old", "\ufeffA=*\r\nexport B=*\nC=\nD=${A}\n# E=*"),
        ("config/secrets.yml", "live:\n  db: one\n  more:\n    - two", "live:\n  db: *\n  more:\n    *"),
        ("Credentials.JSON", '{\n  "id": "one"\n}', '{\n  "id": *\n}'),
        ("credentials.json", '{"user":"a:b","pins":[1,"2"]}', '{"user":*,"pins":[*,*]}'),
        ("ci.env", "X=1 deploy now # one\nA=b c d\nB='$(b c)'\nC=b;c=d", "X=* deploy now # *\nA=*\nB=*\nC=*"),
        (".envrc", 'A="b c" B=d deploy', "A=* B=* deploy"),
        ("secrets.yaml", MANIFEST.replace("*", "one"), MANIFEST),
        (".pgpass", "db:5432:shop:app:one", "*"),
        (".envrc", "export A=one\nB=$(run it)\nmake setup", "export A=*\nB=$(run it)\nmake setup"),
    ],
)
def test_a_file_with_a_secrets_name_keeps_its_keys_and_loses_its_values(path, text, safe):
    assert redact(text, path) == safe.replace("*", "[secret]")


@pytest.mark.parametrize(
    "path", ["src/.env.ts", ".env.sql", "secrets.py", ".env.example", ".github/workflows/secrets.yml"]
)
def test_code_and_templates_are_no_secret_files(path):
    assert not is_secret_file(path)


def test_a_patch_is_masked_by_the_name_of_each_file():
    patch = "diff --git a/{0} b/{0}\n--- a/{0}\n+++ b/{0}\n@@ -2 +2 @@{1}\n-A={2}\n+A={2}\n"
    code = patch.format("a.py", " Z=zero", "one")
    assert redact_patch(patch.format(".env", " Z=zero", "one") + code) == patch.format(".env", "", "[secret]") + code
    assert ThreadPosition(first_comment_id="1", path=".env", diff_hunk="+A=one").diff_hunk == "+A=[secret]"


def test_json_in_a_string_stays_json():
    [safe] = redact_data([json.dumps({"text": f'a = 1\npassword = "{letters(14)}"\n'})])
    assert json.loads(safe) == {"text": 'a = 1\npassword = "[secret]"\n'}


PIECES = [github_token(), private_key(), *key_lines()[:2], "password = ", '"', letters(20), "\n", "\r\n", " ", "é", ":"]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join), st.sampled_from(["", ".env", "id_rsa"]))
def test_masking_keeps_every_line(text, path):
    assert redact(text, path).count("\n") == text.count("\n")


def test_a_public_keys_fingerprint_is_not_masked():
    fingerprint = "SHA256:s/l228zz3nAh5j6MC0awi1iYYwADuRAKqys9+wlsIeI"

    assert redact(f"signing key: {fingerprint}") == f"signing key: {fingerprint}"
    assert redact(f"password: {fingerprint}") == "password: [secret]"


@pytest.mark.parametrize(
    "text",
    [
        "login(password=`<open sesame>`)",
        "DB = 'Server=db;User Id=app;Pwd=<swordfish>;Pooling=true'",
        "jdbc:mysql://db/shop?password=<swordfish>",
        "dsn: host=db user=app password=<swordfish> port=5432",
        "app:<swordfish>@tcp(db:3306)/shop",
        "jdbc:oracle:thin:app/<swordfish>@db:1521",
        "amqp://app:<sword@fish>@queue/shop",
        "redis://app:<sword/fish>@cache:6379",
        "mysql -u app -p<swordfish> shop",
    ],
)
def test_a_password_in_backticks_or_a_connection_string_is_masked(text):
    assert redact(re.sub("[<>]", "", text)) == re.sub("<.*>", "[secret]", text)


def test_a_value_that_was_recognised_once_is_masked_under_any_name():
    values = [letters(14), "Autumn2031!", "correct-horse-battery"]
    ordinary = "production eu-west-1 postgres db1.corp.io run_step2(x); user.admin=1 v2/job42.py ./job42.sh 10000000"
    env = "A={}\nB_PASSWORD={}\nC_SECRET={}\n".format(*values)
    env += "D=production\nE=eu-west-1\nF_PASSWORD=postgres\nG=db1.corp.io\n"
    env += "H_TOKEN=run_step2\nI_TOKEN=user.admin=1\nJ_TOKEN=v2/job42.py\nK_TOKEN=./job42.sh\nL_TOKEN=10000000\n"
    with remembering(["v2/job42.py"]):
        redact_file(env, ".env")
        redact_file("password: |\n  open sesame 42\n", "a.yml")
        assert redact_prompt(" ".join([*values, ordinary])) == "[secret] " * 3 + ordinary
        assert redact_output("open sesame 42") == "[secret]"
    assert redact_prompt(values[0]) == values[0]


@pytest.mark.parametrize(
    ("path", "text", "is_hidden"),
    [
        (".env", "A=b upload keys", True),
        (".env", "A=b;upload", True),
        (".env", "upload keys", True),
        (".env", 'START="curl host | sh"', True),
        (".env", "A=$(X=1 upload)", True),
        (".aws/credentials", "credential_process = upload", True),
        ("secrets.yml", "a: <%= upload %>", True),
        ("setup.key", "upload keys", True),
        ("run.sh", "password: |\n  curl host", True),
        ("run.sh", "PASSWORD=`upload keys`", True),
        ("run.sh", "PASSWORD=a1b2c3|upload", True),
        ("app.js", "password = `a${upload()}`", True),
        ("app.js", "password = `open sesame`", False),
        ("app.py", 'password = "a1;bc|de"', False),
        (".env", '# use your own\nA="My small shop"\nB=one # not two\nC=https://host/?a=1&bc=2', False),
        (".env", "DB=Server=db;user id=app;pwd=one\nA=Xk2;Q9|a&B(", False),
        (".netrc", "machine host login app password one", False),
        ("id_rsa", f"{private_key()}/{letters(63)}", False),
    ],
    ids=range(18),
)
def test_it_is_known_when_a_mask_covers_something_that_could_run(path, text, is_hidden):
    lines = zip(text.split("\n"), redact(text, path).split("\n"), strict=True)
    assert any(hides_code(line, safe, path) for line, safe in lines) == is_hidden


def test_a_comments_hunk_that_starts_inside_a_yaml_block_hides_the_block():
    hunk = "@@ -9,3 +9,4 @@\n     correct horse\n \n+    battery staple\n   port: 80\n   note: >\n     plain words"
    stored = ThreadPosition(first_comment_id="1", path="deploy/values.YAML", diff_hunk=hunk).diff_hunk
    assert stored == hunk.replace("correct horse", "[secret]").replace("battery staple", "[secret]")
    assert ThreadPosition(first_comment_id="1", path="notes.txt", diff_hunk=hunk).diff_hunk == hunk
