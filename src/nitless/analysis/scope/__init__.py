"""Tell whether a name at some place means a changed definition."""
