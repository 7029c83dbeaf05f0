"""What a fit hands to people and programs: plain data, tables of fits, plots and the report."""
