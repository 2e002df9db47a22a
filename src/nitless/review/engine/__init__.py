"""Ask a model about a change.

1. `screening` (optional) looks for prompt injection.
2. `planning` chooses what each request shows, and `prompt` writes its messages.
3. `builtin` sends each part through a `conversation`. `opencode` is the other engine.
4. `parse_answer` reads the replies into a `result`.
5. `verification` tries to refute doubtful findings. `proof` (optional) reproduces serious ones.
"""
