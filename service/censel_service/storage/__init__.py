"""The data folder: datasets, jobs and scratch files."""
