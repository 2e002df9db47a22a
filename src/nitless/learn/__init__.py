"""Propose review rules from how people answered findings."""
