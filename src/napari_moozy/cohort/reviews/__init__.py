"""Gather what readers recorded in cohorts: a row for each, the models' means, and agreement."""

from napari_moozy.cohort.reviews.table import ReviewTable, review_table, write_reviews

__all__ = ["ReviewTable", "review_table", "write_reviews"]
