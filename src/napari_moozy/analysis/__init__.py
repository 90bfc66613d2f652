"""Arrays in, arrays out: heatmap scaling, rasters and projections."""
