"""What a change alters, who uses it, and what that certainly breaks. No model is involved."""
