"""Review jobs: deciding to queue one, running it, and limits on how many run."""
