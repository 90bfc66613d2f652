"""One reader for each family of slide files. ``opening`` chooses among them."""
