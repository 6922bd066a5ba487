"""One file per model: its spec, likelihood, starting values, targets and own diagnostics."""
