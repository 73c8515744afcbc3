"""The gateway measured beside other session stores. docs/performance.md has the method."""
