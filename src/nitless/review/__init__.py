"""From a change to a report: prompts, the model's answer, the second look, sifting and the verdict."""
