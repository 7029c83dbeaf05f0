"""What is wrong with a fit: deletion measures, collinearity, tests and findings."""
