"""What the model is shown: ranked related code, rule files, and tools to look up more."""
