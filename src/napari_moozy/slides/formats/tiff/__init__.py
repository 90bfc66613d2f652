"""This package reads every TIFF-based slide: SVS, NDPI, SCN, OME-TIFF and others."""
