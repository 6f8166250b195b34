"""Scheduled runs: a parent flow sends each stale stage to a worker of its pool. See docs/operating.md."""
