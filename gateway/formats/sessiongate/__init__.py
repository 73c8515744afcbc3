"""The two exports that can be imported again."""
