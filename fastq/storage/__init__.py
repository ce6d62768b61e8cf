"""Results on disk, and what they say about themselves."""
