"""This package reads and writes what is kept on disk: features, caches, cases and cohorts."""
