"""This package turns a value for each patch into colours, hotspots, outlines and projections."""
