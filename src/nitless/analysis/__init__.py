"""What a change alters, who uses it, and what that certainly breaks. No model is involved.

`context.gather` runs the steps. Each sub-package imports only those before it:

1. `languages`: a table of each language's grammar, node kinds and traits.
2. `syntax`: parse one file into definitions, imports and references.
3. `tracing`: find the changed definitions, and search the head commit for their names.
4. `scope`: decide whether a name that the search found refers to the changed definition.
5. `findings`: report broken uses and imports, conflict markers and committed secrets.
"""
