"""Pictures, reports and files that hand a case on."""
