"""The `sessiongate` command."""
