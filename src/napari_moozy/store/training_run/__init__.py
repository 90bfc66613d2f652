"""These modules read and write the folder of a training run, and judge its metrics."""
