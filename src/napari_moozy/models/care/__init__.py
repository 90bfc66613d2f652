"""CARE (arXiv 2602.21637), from its description. It cannot load its authors' weights."""
