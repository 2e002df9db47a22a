# Goes with review-forks.yml. A run for a fork has no secrets, so this one only starts that workflow, by finishing.
name: Review label

on:
  pull_request:
    types: [labeled]

permissions: {}

jobs:
  label:
    if: github.event.label.name == 'nitless:review'
    runs-on: ubuntu-latest
    steps:
      - run: echo "The workflow Review starts next."
