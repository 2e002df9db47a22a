"""Every setting, the layers that they come from, and their loaders."""
