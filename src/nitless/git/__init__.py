"""Code is read from git objects, through a git directory that only we configure."""
