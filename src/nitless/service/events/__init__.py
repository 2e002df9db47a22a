"""Store each forge event, hand it to the listeners, and catch up on missed ones."""
