"""The GitHub Action: a workflow run in, a review and a job summary out."""
