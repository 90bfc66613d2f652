"""This package reads what a run trains on: feature files, and tasks with their labels."""
