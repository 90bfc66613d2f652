"""An evaluation tests how well a cohort's embeddings predict a label or survival."""
