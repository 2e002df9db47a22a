"""A GitLab, after its REST documentation and its source."""
