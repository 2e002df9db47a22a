"""From a report to a pull request: anchors, markers, safe Markdown, and writes that can be repeated."""
