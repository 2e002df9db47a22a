"""From a model's candidates to the findings that are reported.

1. `validate` drops `non_findings`, and has `locate` find each quote (`quotes`) and check each fix (`fixes`).
2. `filter` merges duplicates and matches earlier findings (`dedupe`), applies the thresholds, and closes fixed ones.

Before the model is asked, `incremental` moves earlier findings to the new head, and `recheck` picks those to judge
again, by their `dependencies`.
"""
