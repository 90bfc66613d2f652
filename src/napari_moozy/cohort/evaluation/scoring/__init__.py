"""Held-out predictions become metrics, with bootstrap intervals."""
