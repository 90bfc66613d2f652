"""The pipeline takes one patient's files to a case result. It starts in ``analyze``."""
