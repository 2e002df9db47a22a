"""Agent sessions in the service: who is heard, the queue of turns, feedback and automations."""
