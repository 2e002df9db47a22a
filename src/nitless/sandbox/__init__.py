"""Isolated places to run untrusted code: bubblewrap, containers and microVMs."""
