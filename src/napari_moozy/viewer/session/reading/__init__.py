"""These parts keep what one reader records, and hide from them what a study asks."""
