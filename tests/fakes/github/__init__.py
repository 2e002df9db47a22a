"""A stateful GitHub Enterprise Server over real HTTP, held to GitHub's published API descriptions."""
