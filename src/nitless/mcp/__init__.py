"""The MCP server, and what its tools do. Only `server` imports the SDK, which is an extra."""
