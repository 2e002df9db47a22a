# Add to bitbucket-pipelines.yml
# Needs the secured repository variables $key_variable and BITBUCKET_TOKEN (an access token that may write pull requests).
pipelines:
  pull-requests:
    "**":
      - step:
          name: Review
          image: python:3.13
          clone:
            enabled: false # nitless fetches what it needs.
          script:
            - pip install --quiet "$package"
            - nitless review --post
