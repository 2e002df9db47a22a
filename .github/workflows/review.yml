name: Review

on:
  pull_request:
    types: [opened, synchronize, reopened, ready_for_review]

permissions:
  contents: read
  pull-requests: write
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
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.base_ref }}
          persist-credentials: false
      - uses: ./
        with:
          github_token: ${{ secrets.GITHUB_TOKEN }}
          openrouter_api_key: ${{ secrets.OPENROUTER_API_KEY }}
