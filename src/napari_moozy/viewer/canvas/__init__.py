"""This package draws the session on napari's canvas, and takes the mouse's input there."""
