"""The List tab is the first screen, and then holds the cases to work through."""
