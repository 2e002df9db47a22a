"""From a model's candidates to reported findings: locate, validate, deduplicate and filter."""
