# Goes with review.yml or review-forks.yml. Replace OWNER with the account that hosts nitless.
# A fork's run may not write our checks, so its commit could pass on an earlier result, or on a job with a check's name.
# Under `fail_on`, this workflow fails the checks until the pull request has a review. It calls no model.
name: Review check

on: # zizmor: ignore[dangerous-triggers] Nothing is taken from the fork's run, and none of its code runs.
  workflow_run:
    workflows: ["**"] # Every one, since a fork can add and rename workflows.
    types: [requested] # A fork can keep its run from ending.

permissions:
  contents: read
  pull-requests: write
  checks: write
  statuses: write

jobs:
  check:
    # A review runs a fork's workflows too, and its run may not name the fork.
    if: >-
      startsWith(github.event.workflow_run.event, 'pull_request_review') ||
      (github.event.workflow_run.event == 'pull_request' && github.event.workflow_run.head_repository.full_name != github.repository)
    concurrency: nitless-${{ github.event.workflow_run.head_sha }}
    runs-on: ubuntu-latest
    steps:
      - uses: OWNER/nitless@main
        with:
          check_only: true
          github_token: ${{ secrets.GITHUB_TOKEN }}
          openrouter_api_key: ${{ secrets.OPENROUTER_API_KEY }} # It only signs the comments.
          # If Review sets fail_on, allowed_users or marker_key as an input, repeat it here.
