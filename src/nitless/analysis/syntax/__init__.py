"""Read one file: its definitions, its imports and its uses of a name."""
