"""A code reviewer that finds what a change breaks outside its diff."""

__version__ = "0.1.0"
