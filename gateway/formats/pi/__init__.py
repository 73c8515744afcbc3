"""The sessions of pi. Each line is an entry that names its parent, so a file is a tree."""
