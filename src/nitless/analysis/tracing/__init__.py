"""Find the changed definitions, and search the head commit for them."""
