"""Tables and plots of results are written with their warnings, and never over a user's file."""
