# Made by scripts/generate from the settings. An input that is left out falls to .nitless.toml, then to its default.
name: nitless
description: Review a pull request, and find what it breaks outside its diff.
branding:
  icon: check-circle
  color: green

inputs:
  github_token:
    description: "Reads the pull request and posts the review."
    required: true
  openrouter_api_key:
    description: "An OpenRouter key."
  anthropic_api_key:
    description: "An Anthropic key."
  openai_api_key:
    description: "An OpenAI key."
  gemini_api_key:
    description: "A Gemini API key."
  pr_number:
    description: "The pull request, if the event names none."
  cost_summary:
    description: "Write each model call's cost to the job summary."
  full:
    description: "Read everything again, whatever was reviewed before."
  check_only:
    description: "After a fork's run: fail the check if its code is unread."
  model:
    description: "Model name, or `none`. By default the provider's key picks one."
  fallback_model:
    description: "Tried when `model` fails twice."
  second_model:
    description: "Makes the second pass of a `deep` review."
  allowed_models:
    description: "Models that a repository's file may pick."
  cloud:
    description: "`bedrock` or `vertex`: use that cloud's credentials."
  base_url:
    description: "An OpenAI-compatible endpoint."
  api_key:
    description: "The key for `base_url`."
  extra_headers:
    description: "More HTTP headers for the model endpoint."
  extra_body:
    description: "More fields for each model request."
  reasoning_effort:
    description: "How hard the model thinks. Default models get `medium`."
  request_timeout_seconds:
    description: "Wall-clock limit of one model request."
  idle_timeout_seconds:
    description: "How long a model's stream may be silent."
  context_window:
    description: "The model's window in tokens, if not known."
  max_output_tokens:
    description: "Limit of one answer with its reasoning. Unset: 16,000 or 32,000."
  max_parallel_requests:
    description: "Model requests at once, for one review."
  max_cost_usd:
    description: "Cap for one review."
  max_pr_cost_usd:
    description: "Cap for all reviews of one pull request."
  input_price:
    description: "USD per million prompt tokens; 0 if local."
  output_price:
    description: "USD per million answer tokens; 0 if local."
  effort:
    description: "quick makes one call, default looks up code, and deep merges two passes."
  phases:
    description: "One call, or three focused ones at once or in turn."
  explore_steps:
    description: "Rounds of look-ups that the model may make; 0 for none."
  verify:
    description: "Try to refute unsure and serious findings. By default only those that would block a merge."
  review_instructions:
    description: "Text added to every review prompt."
  conventions_file:
    description: "One more rule file to read in each folder. Empty for none at all."
  rules:
    description: "Named instructions by path."
  context_budget_tokens:
    description: "Ceiling for the diff and context of one request."
  max_diff_lines:
    description: "Lines that one review reads. Files past it go unread."
  trace_related_files:
    description: "Show callers, definitions, tests and docs of what changed."
  type_checkers:
    description: "Run type checkers where a change alters what others use."
  max_related_files:
    description: "Files that related excerpts may come from."
  max_related_docs:
    description: "Docs that name a changed path or symbol."
  priority_docs:
    description: "Docs that are always shown."
    default: (not set)
  max_scan_files:
    description: "Files searched for uses, nearest first."
  max_scan_bytes:
    description: "Larger files are not searched."
  exclude_paths:
    description: "Folders that are not searched."
  ignore:
    description: "Files that no model sees, as in `.gitignore`."
  severity_threshold:
    description: "Findings below this are dropped."
  inline_severity:
    description: "Findings below this go in a folded list in the status comment, unless they block."
  min_confidence:
    description: "Findings less certain than this are dropped."
  max_findings:
    description: "New findings shown in one run, most severe first."
  block_on:
    description: "An open finding at or above this calls for changes."
  fail_on:
    description: "An open finding this severe, or unread code, fails the check."
  verdicts:
    description: "Post the verdict as the review's state."
  auto_approve:
    description: "Let a clean, complete review approve."
  checks:
    description: "Commands that run in a sandbox on base and head."
  stop_on_failed_check:
    description: "Ask no model if the change breaks a check, or one cannot run."
  setup:
    description: "A command that runs before checks and proofs, such as an install."
  check_timeout_seconds:
    description: "Limit of `setup` and of each check."
  prove:
    description: "Run a reproduction of each serious finding on base and head."
  max_proofs:
    description: "Findings that one review tries to reproduce."
  sandbox:
    description: "Where code runs. `auto` takes the first that works."
  trust_shared_kernel:
    description: "Run an outsider's code in bubblewrap or a container, not only in a microVM."
  sandbox_image:
    description: "The image for Docker or Podman."
  sandbox_tools:
    description: "More host folders that bubblewrap shows, read-only."
  sandbox_hosts:
    description: "Hosts that a sandbox may reach, such as `index.example`."
  sandbox_env:
    description: "Variables for every sandbox. Never a secret."
  sandbox_memory_mb:
    description: "Memory of one sandbox, its files included."
  sandbox_disk_mb:
    description: "Room for files in one sandbox."
  sandbox_processes:
    description: "Processes and threads in one sandbox."
  sandbox_output_mb:
    description: "A command that prints more is stopped."
  sandbox_lifetime_seconds:
    description: "No sandbox lives longer."
  sandbox_clone_depth:
    description: "Commits of history in a sandbox's checkout."
  slicer_url:
    description: "Slicer's API: a URL or the path of a socket."
  slicer_token:
    description: "The token for `slicer_url`."
  slicer_group:
    description: "Slicer's host group, if it has several."
  engine:
    description: "The built-in review, or the opencode agent in a sandbox."
  opencode_path:
    description: "opencode's Linux binary. By default from `PATH`."
  opencode_timeout_seconds:
    description: "How long opencode has for a review."
  screening_model:
    description: "A small model that first checks the change for prompt injection."
  prompts_repository:
    description: "A trusted git repository with instructions for each reviewed one."
  max_clone_depth:
    description: "Commits fetched in search of a merge base."
  max_repository_mb:
    description: "A larger repository is refused."
  fetch_timeout_seconds:
    description: "Wall-clock limit of one fetch."
  allowed_users:
    description: "Who may ask for a review or dismiss a finding, in place of the write check."
  outside_authors:
    description: "Which outsiders' pull requests are reviewed. By default the service reviews none."
  locked:
    description: "Settings that a repository's file may not change."
  marker_key:
    description: "Signs the markers in nitless's comments. By default derived from the model key."

outputs:
  findings_count:
    description: New findings posted, after all filters.
    value: ${{ steps.review.outputs.findings_count }}
  review_url:
    description: The posted review. Empty if there is none.
    value: ${{ steps.review.outputs.review_url }}
  model_used:
    description: The models whose answers were accepted, comma-separated.
    value: ${{ steps.review.outputs.model_used }}
  skipped_reason:
    description: Why the review was skipped. Empty otherwise.
    value: ${{ steps.review.outputs.skipped_reason }}

runs:
  using: composite
  steps:
    - id: runner
      name: Look for Python
      shell: bash
      run: |
        if [ "$RUNNER_OS" = Windows ]; then
          echo "::error title=nitless::The Action needs a Linux or macOS runner. Set runs-on: ubuntu-latest."
          exit 2
        fi
        case $(python3 -I -c 'import sys; print(sys.implementation.cache_tag + sys.abiflags)' 2>/dev/null) in
          cpython-31[1-4]) echo "python=$(command -v python3)" >> "$GITHUB_OUTPUT" ;;
        esac
    - id: setup
      if: steps.runner.outputs.python == ''
      uses: actions/setup-python@ece7cb06caefa5fff74198d8649806c4678c61a1 # v6.3.0
      with:
        python-version: "3.13"
        update-environment: false
    - id: review
      name: Review
      shell: bash
      run: |
        if [ -n "$INSTALLED_PYTHON" ]; then # Outside a hosted runner's own folders, it cannot find its library.
          export LD_LIBRARY_PATH="${INSTALLED_PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        fi
        exec "$GITHUB_ACTION_PATH/scripts/nitless" action
      env:
        INSTALLED_PYTHON: ${{ steps.setup.outputs.python-path }}
        NITLESS_PYTHON: ${{ steps.runner.outputs.python || steps.setup.outputs.python-path }}
        INPUT_GITHUB_TOKEN: ${{ inputs.github_token }}
        INPUT_OPENROUTER_API_KEY: ${{ inputs.openrouter_api_key }}
        INPUT_ANTHROPIC_API_KEY: ${{ inputs.anthropic_api_key }}
        INPUT_OPENAI_API_KEY: ${{ inputs.openai_api_key }}
        INPUT_GEMINI_API_KEY: ${{ inputs.gemini_api_key }}
        INPUT_PR_NUMBER: ${{ inputs.pr_number }}
        INPUT_COST_SUMMARY: ${{ inputs.cost_summary }}
        INPUT_FULL: ${{ inputs.full }}
        INPUT_CHECK_ONLY: ${{ inputs.check_only }}
        INPUT_MODEL: ${{ inputs.model }}
        INPUT_FALLBACK_MODEL: ${{ inputs.fallback_model }}
        INPUT_SECOND_MODEL: ${{ inputs.second_model }}
        INPUT_ALLOWED_MODELS: ${{ inputs.allowed_models }}
        INPUT_CLOUD: ${{ inputs.cloud }}
        INPUT_BASE_URL: ${{ inputs.base_url }}
        INPUT_API_KEY: ${{ inputs.api_key }}
        INPUT_EXTRA_HEADERS: ${{ inputs.extra_headers }}
        INPUT_EXTRA_BODY: ${{ inputs.extra_body }}
        INPUT_REASONING_EFFORT: ${{ inputs.reasoning_effort }}
        INPUT_REQUEST_TIMEOUT_SECONDS: ${{ inputs.request_timeout_seconds }}
        INPUT_IDLE_TIMEOUT_SECONDS: ${{ inputs.idle_timeout_seconds }}
        INPUT_CONTEXT_WINDOW: ${{ inputs.context_window }}
        INPUT_MAX_OUTPUT_TOKENS: ${{ inputs.max_output_tokens }}
        INPUT_MAX_PARALLEL_REQUESTS: ${{ inputs.max_parallel_requests }}
        INPUT_MAX_COST_USD: ${{ inputs.max_cost_usd }}
        INPUT_MAX_PR_COST_USD: ${{ inputs.max_pr_cost_usd }}
        INPUT_INPUT_PRICE: ${{ inputs.input_price }}
        INPUT_OUTPUT_PRICE: ${{ inputs.output_price }}
        INPUT_EFFORT: ${{ inputs.effort }}
        INPUT_PHASES: ${{ inputs.phases }}
        INPUT_EXPLORE_STEPS: ${{ inputs.explore_steps }}
        INPUT_VERIFY: ${{ inputs.verify }}
        INPUT_REVIEW_INSTRUCTIONS: ${{ inputs.review_instructions }}
        INPUT_CONVENTIONS_FILE: ${{ inputs.conventions_file }}
        INPUT_RULES: ${{ inputs.rules }}
        INPUT_CONTEXT_BUDGET_TOKENS: ${{ inputs.context_budget_tokens }}
        INPUT_MAX_DIFF_LINES: ${{ inputs.max_diff_lines }}
        INPUT_TRACE_RELATED_FILES: ${{ inputs.trace_related_files }}
        INPUT_TYPE_CHECKERS: ${{ inputs.type_checkers }}
        INPUT_MAX_RELATED_FILES: ${{ inputs.max_related_files }}
        INPUT_MAX_RELATED_DOCS: ${{ inputs.max_related_docs }}
        INPUT_PRIORITY_DOCS: ${{ inputs.priority_docs }}
        INPUT_MAX_SCAN_FILES: ${{ inputs.max_scan_files }}
        INPUT_MAX_SCAN_BYTES: ${{ inputs.max_scan_bytes }}
        INPUT_EXCLUDE_PATHS: ${{ inputs.exclude_paths }}
        INPUT_IGNORE: ${{ inputs.ignore }}
        INPUT_SEVERITY_THRESHOLD: ${{ inputs.severity_threshold }}
        INPUT_INLINE_SEVERITY: ${{ inputs.inline_severity }}
        INPUT_MIN_CONFIDENCE: ${{ inputs.min_confidence }}
        INPUT_MAX_FINDINGS: ${{ inputs.max_findings }}
        INPUT_BLOCK_ON: ${{ inputs.block_on }}
        INPUT_FAIL_ON: ${{ inputs.fail_on }}
        INPUT_VERDICTS: ${{ inputs.verdicts }}
        INPUT_AUTO_APPROVE: ${{ inputs.auto_approve }}
        INPUT_CHECKS: ${{ inputs.checks }}
        INPUT_STOP_ON_FAILED_CHECK: ${{ inputs.stop_on_failed_check }}
        INPUT_SETUP: ${{ inputs.setup }}
        INPUT_CHECK_TIMEOUT_SECONDS: ${{ inputs.check_timeout_seconds }}
        INPUT_PROVE: ${{ inputs.prove }}
        INPUT_MAX_PROOFS: ${{ inputs.max_proofs }}
        INPUT_SANDBOX: ${{ inputs.sandbox }}
        INPUT_TRUST_SHARED_KERNEL: ${{ inputs.trust_shared_kernel }}
        INPUT_SANDBOX_IMAGE: ${{ inputs.sandbox_image }}
        INPUT_SANDBOX_TOOLS: ${{ inputs.sandbox_tools }}
        INPUT_SANDBOX_HOSTS: ${{ inputs.sandbox_hosts }}
        INPUT_SANDBOX_ENV: ${{ inputs.sandbox_env }}
        INPUT_SANDBOX_MEMORY_MB: ${{ inputs.sandbox_memory_mb }}
        INPUT_SANDBOX_DISK_MB: ${{ inputs.sandbox_disk_mb }}
        INPUT_SANDBOX_PROCESSES: ${{ inputs.sandbox_processes }}
        INPUT_SANDBOX_OUTPUT_MB: ${{ inputs.sandbox_output_mb }}
        INPUT_SANDBOX_LIFETIME_SECONDS: ${{ inputs.sandbox_lifetime_seconds }}
        INPUT_SANDBOX_CLONE_DEPTH: ${{ inputs.sandbox_clone_depth }}
        INPUT_SLICER_URL: ${{ inputs.slicer_url }}
        INPUT_SLICER_TOKEN: ${{ inputs.slicer_token }}
        INPUT_SLICER_GROUP: ${{ inputs.slicer_group }}
        INPUT_ENGINE: ${{ inputs.engine }}
        INPUT_OPENCODE_PATH: ${{ inputs.opencode_path }}
        INPUT_OPENCODE_TIMEOUT_SECONDS: ${{ inputs.opencode_timeout_seconds }}
        INPUT_SCREENING_MODEL: ${{ inputs.screening_model }}
        INPUT_PROMPTS_REPOSITORY: ${{ inputs.prompts_repository }}
        INPUT_MAX_CLONE_DEPTH: ${{ inputs.max_clone_depth }}
        INPUT_MAX_REPOSITORY_MB: ${{ inputs.max_repository_mb }}
        INPUT_FETCH_TIMEOUT_SECONDS: ${{ inputs.fetch_timeout_seconds }}
        INPUT_ALLOWED_USERS: ${{ inputs.allowed_users }}
        INPUT_OUTSIDE_AUTHORS: ${{ inputs.outside_authors }}
        INPUT_LOCKED: ${{ inputs.locked }}
        INPUT_MARKER_KEY: ${{ inputs.marker_key }}
