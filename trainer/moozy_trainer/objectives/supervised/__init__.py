"""Supervised learning trains an encoder on many tasks at once, each with a head of its own."""
