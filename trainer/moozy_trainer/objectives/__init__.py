"""This package holds the ways to learn that any model can use, with labels or without."""
