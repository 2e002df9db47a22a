"""Who may ask for what, and which pull requests get a review. Plain functions, with no I/O."""
