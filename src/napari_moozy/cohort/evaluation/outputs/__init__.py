"""An evaluation is handed on as sentences, tables, plots and a report."""
