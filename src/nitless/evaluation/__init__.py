"""Replay changes with known defects, and score what each model finds."""
