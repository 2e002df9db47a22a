"""Fit the diff and the best related code into requests."""
