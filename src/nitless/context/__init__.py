"""What the model is shown. `gather.gather_context` runs the steps:

1. `analysis` finds the changed definitions, their uses, and what is certainly broken.
2. `ranking` scores the locations outside the diff.
3. `layout` splits the diff into parts, one for each request, and fills them with the best locations.

`conventions` loads the team's rule files. `lookup_tools` lets the model read and search for more.
"""
