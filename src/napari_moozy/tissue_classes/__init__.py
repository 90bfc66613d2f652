"""Learn tissue classes from a user's marks, map and measure them, and set a heatmap beside them."""
