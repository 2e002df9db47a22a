"""What every job relies on: the queue, heartbeats, cancellation, metering, caches and metrics."""
