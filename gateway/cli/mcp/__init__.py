"""The MCP server, through which agents search and read sessions."""
