"""Agent sessions in the service: prompts and commands, the queue of turns, Autofix and automations."""
