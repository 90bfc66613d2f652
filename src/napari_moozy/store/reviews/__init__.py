"""These hold what readers add to cases, and what a reader study hides from them."""
