"""The default back end: logs in a data folder, with a disposable SQLite cache."""
