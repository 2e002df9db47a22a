"""The only package that names a language: a row in `table`, and a module where imports need code."""
