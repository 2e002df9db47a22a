"""Review one change: a `ReviewInput` goes in and a `Report` comes out. Start at `pipeline.review_change`."""
