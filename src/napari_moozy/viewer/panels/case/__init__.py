"""The Case panel has one tab for each step of a review."""
