"""The engine is one training loop that runs any stage, and knows none of them."""
