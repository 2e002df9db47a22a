# Save as .github/workflows/nitless-forks.yml
# A fork's run may not write the check `nitless`, so a pass from another pull request or target branch would stay on its
# commit. Under `fail_on`, this workflow fails that check until the pull request has a review. It calls no model.
name: Review check

on: # zizmor: ignore[dangerous-triggers] Nothing is taken from the fork's run, and none of its code runs.
  workflow_run:
    workflows: [Review] # The `name` of the workflow that reviews.
    types: [completed]

permissions:
  contents: read
  pull-requests: write
  checks: write

jobs:
  check:
    if: github.event.workflow_run.event == 'pull_request' && github.event.workflow_run.head_repository.full_name != github.repository
    concurrency: nitless-${{ github.event.workflow_run.head_sha }}
    runs-on: ubuntu-latest
    steps:
      - $uses
        with:
          check_only: true
          github_token: ${{ secrets.GITHUB_TOKEN }}
          $key_input: ${{ secrets.$key_variable }} # It only signs the comments.
          # If Review sets fail_on, allowed_users or marker_key as an input, repeat it here.
