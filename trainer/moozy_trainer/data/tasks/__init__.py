"""Task folders: reading them, and making them from a clinical table."""
