"""These modules get a case's patch features: extracted from slides, whole or as a sample."""
