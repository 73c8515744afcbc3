"""The store that keeps each log as a file in a data folder. One process owns the folder."""
