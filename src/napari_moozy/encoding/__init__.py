"""Everything that runs torch: features, heatmaps and the case pipeline."""
