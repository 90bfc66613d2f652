"""These modules keep a probe from a study, and apply it to cases and cohorts."""
