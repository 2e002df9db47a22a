"""Bitbucket's two editions share their variables and their webhook's address, and nothing of their APIs."""


def is_cloud(site: str) -> bool:
    """Also true of a gateway that serves Bitbucket Cloud under its name, as in https://gateway/bitbucket.org."""
    return site.endswith("/bitbucket.org")
