"""Code hosts. Adapters translate and hold no policy."""
