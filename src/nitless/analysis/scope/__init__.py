"""Decide whether a name at some location refers to a changed definition."""
