"""sessiongate: a JSON-RPC gateway that keeps AI agents' conversations."""
