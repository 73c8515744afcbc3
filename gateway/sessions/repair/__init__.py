"""Making a sound log of all that is left of a damaged one."""
