"""The HTTP side of the service: webhooks, health and metrics."""
