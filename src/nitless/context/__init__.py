"""What a change touches, and the code that a reviewer must see to judge it."""
