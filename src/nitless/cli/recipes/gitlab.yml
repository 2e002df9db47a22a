# Append to .gitlab-ci.yml
# Needs the masked CI/CD variables $key_variable and GITLAB_TOKEN (scope api, role Developer).
nitless:
  stage: test
  image: python:3.13
  needs: []
  inherit: {default: [tags]} # The project's runners, but not its scripts, services or cache.
  interruptible: true
  rules:
    # Run the other jobs in this pipeline too. Otherwise this job alone satisfies "Pipelines must succeed".
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" && $CI_MERGE_REQUEST_DRAFT != "true"
    # Marking a draft as ready starts no pipeline. So a draft's pipeline waits for this job, and cannot pass unreviewed.
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
      when: manual
      allow_failure: false
  resource_group: nitless-$CI_MERGE_REQUEST_IID
  variables:
    GIT_STRATEGY: none # nitless fetches what it needs.
  script:
    - pip install --quiet "$package"
    - nitless review --post --format codequality > gl-code-quality-report.json
  artifacts:
    when: always
    reports:
      codequality: gl-code-quality-report.json
