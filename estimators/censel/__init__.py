"""Regression for censored outcomes and selected samples."""
