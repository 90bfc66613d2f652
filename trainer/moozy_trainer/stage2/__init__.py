"""Stage 2: patient-level multi-task alignment."""
