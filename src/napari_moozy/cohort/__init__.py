"""This package works on many cases: it analyses, maps, searches and evaluates them."""
