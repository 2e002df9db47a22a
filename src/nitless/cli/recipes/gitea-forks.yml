# Save as .gitea/workflows/nitless-forks.yml
# A fork's run may not write our checks. This workflow sets them, if you add the secret NITLESS_TOKEN: a bot account's token.
# It calls no model, so under `fail_on` the code counts as unread until someone accepts it.
name: Review check

on: # zizmor: ignore[dangerous-triggers] Add no checkout here: none of the fork's code may run.
  pull_request_target:
    types: [opened, synchronize, reopened, edited]

jobs:
  check:
    # A pull request that was pushed to `refs/for/` has no branch, and is treated like a fork's.
    if: github.event.pull_request.head.repo.full_name != github.repository || startsWith(github.event.pull_request.head.ref, 'refs/pull/')
    runs-on: ubuntu-latest
    container: python:3.13
    steps:
      - run: pip install --quiet "$package"
        env:
          GITEA_TOKEN: ${{ secrets.GITHUB_TOKEN }}
          READ_NITLESS_TOKEN: ${{ secrets.READ_NITLESS_TOKEN }} # Optional: for a private copy of nitless.
      - run: nitless review --post
        env:
          GITEA_TOKEN: ${{ secrets.NITLESS_TOKEN || secrets.GITHUB_TOKEN }} # For a fork, the run's own token can only comment.
          NITLESS_MARKER_KEY: ${{ secrets.$key_variable }} # It only signs the comments.
          NITLESS_TYPE_CHECKERS: "false"
          # If Review sets NITLESS_FAIL_ON, NITLESS_ALLOWED_USERS or NITLESS_MARKER_KEY, repeat it here.
