"""Run the repository's own commands on base and head."""
