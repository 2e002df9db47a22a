"""Stateful Discord and Slack on loopback, each with its websocket."""
