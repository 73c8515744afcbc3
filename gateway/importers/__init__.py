"""Other tools' transcripts: a format module turns a file into steps, and one sender stores them."""
