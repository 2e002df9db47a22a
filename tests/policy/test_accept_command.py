import pytest

from nitless.policy.commands import Command, parse_comment


@pytest.mark.parametrize(
    ("text", "commit"),
    [
        ("/nitless:accept", ""),
        ("!accept `0123ABCD`, it is only data", "0123abcd"),
        ("@bot accept", ""),
        ("@bot please accept 0123abcd, thanks", "0123abcd"),
    ],
)
def test_each_form_accepts(text, commit):
    said = parse_comment(text, "bot")
    assert (said.name, said.commit) == ("accept", commit)


@pytest.mark.parametrize("text", ["@bot accept the suggestion", "> /nitless:accept", "Say `/nitless:accept`"])
def test_talk_about_accepting_accepts_nothing(text):
    assert not isinstance(parse_comment(text, "bot"), Command)
