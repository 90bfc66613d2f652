"""This package trains MOOZY and CARE, with no display. Its public surface is moozy-train."""
