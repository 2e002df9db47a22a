"""Model endpoints, the retry ladder and the budget."""
