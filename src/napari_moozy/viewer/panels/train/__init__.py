"""The Train panel starts and watches runs of the trainer."""
