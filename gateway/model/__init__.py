"""The built-in model: answering prompts through an OpenAI-compatible server."""
