"""Both MOOZY pretraining stages, headless. Its public surface is the moozy-train command."""
