"""Type checkers and compilers, run on base and head to prove what a change breaks.

`run.check_change` runs the steps:

1. `causes`: the changed definitions that others may use, and the files that name them.
2. `tree`: copy the source files, and nothing else, to a temporary folder.
3. `compare`: run a checker there on both sides, through `process`, and keep the errors that are new.
4. `attribution`: tie each new error to its cause. The certain ones are findings, the rest evidence for the model.
   `absence` decides whether a name that is not found is really gone.

`languages` has one `Checker` for each tool. `install` fetches pinned copies of some.
"""
