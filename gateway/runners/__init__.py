"""Who answers a prompt: for now, an OpenAI-compatible model server."""
