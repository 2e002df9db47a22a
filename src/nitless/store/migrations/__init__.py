"""The history of the schema. A revision never changes once it is released."""
