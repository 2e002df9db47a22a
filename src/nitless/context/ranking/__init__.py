"""Score the locations outside the diff that a model might be shown."""
