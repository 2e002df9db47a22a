"""Bitbucket Cloud and Data Center, after their OpenAPI descriptions."""
