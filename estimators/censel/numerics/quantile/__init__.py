"""Quantile regression and Powell's censored version of it, on one solver."""
