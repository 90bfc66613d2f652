"""Read the outlines that other programs save: GeoJSON, and the XML of ImageScope and ASAP."""
