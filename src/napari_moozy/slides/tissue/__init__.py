"""This package tells tissue from glass and pen on a slide's overview."""
