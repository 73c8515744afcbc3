"""Live sessions: their actors, the decisions those make, the list and subscriptions."""
