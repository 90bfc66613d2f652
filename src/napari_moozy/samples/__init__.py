"""Slides to try the product on."""
