"""A worklist is a cohort that a pathologist reads case by case, while the rest is analysed."""
