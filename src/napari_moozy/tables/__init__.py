"""This package reads users' tables: clinical labels, cases, pixel sizes and expression."""
