"""These sections teach tissue classes, and check the heatmap."""
