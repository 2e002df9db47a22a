"""One turn of an agent session: the agent, its sandbox, its saved work, and delivery as a pull request."""
