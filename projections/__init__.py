"""Everything derived from logs: pure folds, and the disposable caches that store their results."""
