"""HTTP plumbing that forges and models share."""
