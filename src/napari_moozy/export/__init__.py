"""Exports hand a case on, as pictures, reports and files. ``formats`` lists them."""
