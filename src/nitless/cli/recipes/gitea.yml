# Save as .gitea/workflows/nitless.yml
name: Review

on:
  pull_request:
    types: [opened, synchronize, reopened]

jobs:
  review:
    runs-on: ubuntu-latest
    container: python:3.13
    steps:
      - run: pip install --quiet "$package"
      - run: nitless review --post
        env:
          GITEA_TOKEN: ${{ secrets.GITHUB_TOKEN }} # The run's own token, under the name that Forgejo knows too.
          $key_variable: ${{ secrets.$key_variable }}
