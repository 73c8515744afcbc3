"""DeepSeek Harness session logs."""
