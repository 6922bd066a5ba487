"""Several estimators on the same rows, and which of them to trust."""
