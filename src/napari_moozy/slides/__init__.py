"""Slide files in; pixels, tissue and patches out."""
