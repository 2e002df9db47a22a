"""Model endpoints, retries and fallback, prices and the budget."""
