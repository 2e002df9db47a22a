"""Review jobs: deciding to queue one, running it, and waking it after a daily cap."""
