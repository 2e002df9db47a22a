- id: nitless
  name: nitless
  description: Review what is about to be committed.
  entry: nitless review --staged --fail-on high --model-optional
  language: python
  pass_filenames: false
  stages: [pre-commit]
  verbose: true  # Or a partial review, and a milder finding, would show only as "Passed".
