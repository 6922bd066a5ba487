"""Monte Carlo studies of competing estimators."""
