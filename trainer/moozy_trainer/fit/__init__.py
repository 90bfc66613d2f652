"""One step takes slides and a spreadsheet to a trained model and its test report."""
