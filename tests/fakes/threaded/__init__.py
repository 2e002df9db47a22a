"""The state, git server and test driver that the fakes of GitLab and both Bitbuckets share."""
