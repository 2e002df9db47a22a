"""Types, errors and small helpers that all packages share. It imports no other nitless package."""
