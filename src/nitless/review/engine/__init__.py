"""Ask a model about a change: prompts, the look-up loop, verification and proofs."""
