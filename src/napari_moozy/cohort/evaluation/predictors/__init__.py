"""These are the probes and the baselines that an evaluation fits to each fold."""
