"""Gitea, and Forgejo, which shares its API."""
