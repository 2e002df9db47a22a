"""The service's database, on SQLite or Postgres. Each module has its tables and the functions that query them."""
