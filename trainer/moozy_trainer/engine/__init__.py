"""One training loop, for any stage."""
