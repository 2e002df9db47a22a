# Copy to .github/workflows/nitless.yml, and replace OWNER with the account that hosts nitless.
# A commit id in place of `main` pins the code that holds your key.
name: Review

on:
  pull_request:
    # `edited` covers a new target branch. Do not filter it in `if:`: a skipped job counts as a pass.
    types: [opened, synchronize, reopened, ready_for_review, edited]
  issue_comment:
    types: [created, deleted]
  pull_request_review_comment: # Replies under findings.
    types: [created, edited, deleted]
  pull_request_review: # No workflow starts for a resolved thread, so an approval brings the check up to date.
    types: [submitted]

permissions:
  contents: read
  pull-requests: write
  issues: read
  checks: write # Optional. A narrowed App token needs `permission-checks: write`, and only once the App is granted it.
  statuses: write # For the check `nitless/BRANCH`, which a branch requires under `fail_on`.

jobs:
  review:
    # A reply's run has another name, so that it never counts as the review's result.
    name: ${{ startsWith(github.event_name, 'pull_request_review') && 'reply' || 'review' }}
    if: >-
      (github.event_name == 'pull_request' && !github.event.pull_request.draft) ||
      (github.event.comment.in_reply_to_id && github.event.pull_request.head.repo.full_name == github.repository) ||
      (github.event.review.state == 'approved' && github.event.pull_request.head.repo.full_name == github.repository) ||
      (github.event.issue.pull_request && (startsWith(github.event.comment.body, '/nitless:') ||
      startsWith(github.event.comment.body, '@nitless') || startsWith(github.event.comment.body, '!review') ||
      startsWith(github.event.comment.body, '!pause') || startsWith(github.event.comment.body, '!resume') ||
      startsWith(github.event.comment.body, '!resolve') || startsWith(github.event.comment.body, '!describe') ||
      startsWith(github.event.comment.body, '!remember') || startsWith(github.event.comment.body, '!help') ||
      startsWith(github.event.comment.body, '!dismiss') || startsWith(github.event.comment.body, '!accept')))
    # On the job, behind the `if:`, so that other comments never enter the group and only a push cancels a review.
    concurrency:
      group: nitless-${{ github.event.comment.in_reply_to_id || github.event.review.id || github.event.pull_request.number || github.event.issue.number }}
      cancel-in-progress: ${{ github.event.action == 'synchronize' }}
    runs-on: ubuntu-latest
    steps:
      - uses: OWNER/nitless@main
        with:
          github_token: ${{ secrets.GITHUB_TOKEN }}
          openrouter_api_key: ${{ secrets.OPENROUTER_API_KEY }}
