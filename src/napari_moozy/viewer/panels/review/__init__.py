"""The Review tab holds a reader's record: verdicts, drawings, a conclusion and scores."""
