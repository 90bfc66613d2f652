"""This is CARE (arXiv 2602.21637), built from its description. It cannot load its authors' weights.

The formulas come from its supplement and from digests of the paper, so they are given by their
names and not by equation numbers.
"""
