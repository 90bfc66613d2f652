"""Every stored format is written through these: atomically, under a lock, with a version."""
