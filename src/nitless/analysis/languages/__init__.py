"""The table of languages. Rules that need code are in `syntax`, `scope` and `findings`."""
