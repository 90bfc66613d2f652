"""These commands work on a cohort that has been made."""
