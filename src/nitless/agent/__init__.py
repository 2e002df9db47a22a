"""One turn of an agent session: the loop, its sandbox and saved work, and the way out to a pull request."""
