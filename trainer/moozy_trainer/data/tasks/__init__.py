"""This package reads task folders, and makes them from a clinical table."""
