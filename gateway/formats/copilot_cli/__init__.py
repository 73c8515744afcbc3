"""GitHub Copilot CLI, whose log of events holds a conversation, and those of its subagents in between."""
