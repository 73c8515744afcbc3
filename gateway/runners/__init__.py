"""Who answers a prompt: a model server, or an agent that speaks the Agent Client Protocol."""
