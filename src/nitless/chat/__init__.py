"""Discord and Slack behind one interface. A library is imported only when its service is connected to."""
