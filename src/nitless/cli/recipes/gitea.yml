# Save as .gitea/workflows/nitless.yml
name: Review

on:
  pull_request:
    types: [opened, synchronize, reopened, edited] # `edited` covers a new target branch.

jobs:
  review:
    runs-on: ubuntu-latest
    container: python:3.13
    steps:
      - run: pip install --quiet "$package"
        env:
          GITEA_TOKEN: ${{ secrets.GITHUB_TOKEN }}
          READ_NITLESS_TOKEN: ${{ secrets.READ_NITLESS_TOKEN }} # Optional: for a private copy of nitless.
      - run: nitless review --post
        env:
          GITEA_TOKEN: ${{ secrets.GITHUB_TOKEN }} # The run's own token, under the name that Forgejo knows too.
          $key_variable: ${{ secrets.$key_variable }}
