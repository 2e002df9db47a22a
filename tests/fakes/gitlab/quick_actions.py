"""Finds commands as the less careful of GitLab's versions do: anywhere but in a block of exactly three backticks."""

import re

NAMES = "merge|approve|close|assign|label|target_branch|shrug"
PATTERN = re.compile(rf"^```.+?\n```$|^/(?P<name>{NAMES})(?: [^\n]*)?(?:\s*\n|$)", re.I | re.M | re.S)


def run_commands(text):
    """What is left of the text, and the commands that were in it."""
    text = text.replace("\r", "").strip()
    commands = [found["name"].lower() for found in PATTERN.finditer(text) if found["name"]]
    return PATTERN.sub(lambda found: "" if found["name"] else found[0], text).rstrip(), commands
