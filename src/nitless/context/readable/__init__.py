"""A diff as a person would read it. Only the model sees this form: anchors and structural checks use git's own."""
