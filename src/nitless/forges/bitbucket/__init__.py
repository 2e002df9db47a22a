"""Bitbucket's two editions share their variables and their webhook's address, and nothing of their APIs."""
