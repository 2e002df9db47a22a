# Add to bitbucket-pipelines.yml
# Needs the secured repository variables $key_variable and BITBUCKET_TOKEN (an access token that may write pull requests).
pipelines:
  custom:
    nitless:
      - step:
          name: Review
          image: python:3.13
          concurrency-group: nitless-${{BITBUCKET_PR_ID}} # An edit during a review must not pay for a second.
          clone:
            enabled: false # nitless fetches what it needs.
          script:
            - pip install --quiet "$package"
            - nitless review --post

# An update is a push or an edit. A pipeline under `pull-requests:` would miss a change of target branch.
triggers:
  pullrequest-created:
    - condition: glob(BITBUCKET_BRANCH, "**")
      pipelines: [nitless]
  pullrequest-updated:
    - condition: glob(BITBUCKET_BRANCH, "**")
      pipelines: [nitless]
