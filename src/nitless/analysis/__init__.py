"""What a change alters, who uses it, and what that certainly breaks. No model is involved.

`context.gather` runs the steps. Each sub-package imports only those before it:

1. `languages`: each language's grammar, node kinds, traits and imports. No other package names a language.
2. `syntax`: parse one file into definitions, imports, references and variables.
3. `tracing`: find the changed definitions, and search the head commit for their names.
4. `scope`: decide whether a name that the search found refers to the changed definition.
5. `findings`: report broken uses and imports, conflict markers and committed secrets.
"""
