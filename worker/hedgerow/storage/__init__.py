"""State at rest: the changelog, the copy in Redis, and the restore from both."""
