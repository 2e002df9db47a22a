"""What GitLab and both Bitbuckets share: they have threads of comments, and no review that holds them."""
