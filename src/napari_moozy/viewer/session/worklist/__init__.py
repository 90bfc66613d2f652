"""The list of cases: its rows, their analysis in the background, and going through them."""
