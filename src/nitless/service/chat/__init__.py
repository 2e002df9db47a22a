"""The bridge between chat and sessions. A session only writes its log, so it never waits for a chat."""
