"""A task is what to predict: its samples, their labels, and the folds that part them."""
