name: Review

on:
  pull_request:
    # `edited` covers a new target branch. Do not filter it in `if:`: a skipped job counts as a pass.
    types: [opened, synchronize, reopened, ready_for_review, edited]

permissions:
  contents: read
  pull-requests: write
  issues: read
  checks: write

jobs:
  review:
    if: ${{ !github.event.pull_request.draft }}
    concurrency:
      group: nitless-${{ github.event.pull_request.number }}
      cancel-in-progress: ${{ github.event.action == 'synchronize' }}
    runs-on: ubuntu-latest
    steps:
      # The reviewer is the base's, so that a change cannot alter what reviews it.
      - uses: actions/checkout@d23441a48e516b6c34aea4fa41551a30e30af803 # v6.1.0
        with:
          ref: ${{ github.base_ref }}
          persist-credentials: false
      - uses: ./
        with:
          github_token: ${{ secrets.GITHUB_TOKEN }}
          openrouter_api_key: ${{ secrets.OPENROUTER_API_KEY }}
