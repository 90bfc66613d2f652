"""A report is written once, as plain parts, and laid out as HTML or as a PDF."""
