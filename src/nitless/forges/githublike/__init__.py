"""The part of GitHub's API that Gitea and Forgejo copy."""
