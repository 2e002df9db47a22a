"""What a change has certainly broken. These findings need no model."""
