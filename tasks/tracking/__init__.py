"""MLflow tracking. No stage's results depend on this package, so an edit here makes no training stale."""
