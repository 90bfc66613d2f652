"""These are the controls that lie over the canvas, and the keys that move the view."""
