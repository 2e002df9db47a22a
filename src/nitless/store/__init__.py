"""What the service keeps, on SQLite or Postgres. Each module holds its tables and plain functions of a connection."""
