# Reviews pull requests from forks too, with your model key. None of their code runs: add no checkout of it here.
# Use this in place of review.yml, and replace OWNER with the account that hosts nitless.
# A commit id in place of `main` pins the code that holds your key.
name: Review

on:
  pull_request_target: # zizmor: ignore[dangerous-triggers] The fork is only read.
    types: [opened, synchronize, reopened, ready_for_review]

permissions:
  contents: read
  pull-requests: write
  issues: read
  checks: write # Optional. A narrowed App token needs `permission-checks: write`, and only once the App is granted it.

jobs:
  review:
    if: ${{ !github.event.pull_request.draft }}
    concurrency:
      group: nitless-${{ github.event.pull_request.number }}
      cancel-in-progress: ${{ github.event.action == 'synchronize' }}
    runs-on: ubuntu-latest
    steps:
      - uses: OWNER/nitless@main
        with:
          github_token: ${{ secrets.GITHUB_TOKEN }}
          openrouter_api_key: ${{ secrets.OPENROUTER_API_KEY }}
          # Anyone can open a pull request, so keep each one cheap.
          max_cost_usd: 1
          max_pr_cost_usd: 3
