"""Bitbucket Data Center, whose API has nothing in common with that of Bitbucket Cloud."""
