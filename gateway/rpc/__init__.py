"""The JSON-RPC methods, and how a request reaches one."""
