"""The event schema and the logs that store it. Knows nothing of indexes or RPC."""
