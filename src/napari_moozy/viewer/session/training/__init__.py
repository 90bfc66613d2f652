"""These parts say what a spreadsheet has to learn, and start and follow training runs."""
