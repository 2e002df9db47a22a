"""The one review that every door runs, on a local clone or on a pull request."""
