"""MOOZY (arXiv 2603.27048) is a slide encoder followed by a case transformer."""
