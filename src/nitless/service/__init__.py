"""The service's durable work. Only this package knows DBOS."""
