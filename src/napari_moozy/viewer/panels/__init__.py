"""Panels are thin Qt views of the session."""
