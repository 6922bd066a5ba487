"""Compiled kernels and solvers: arrays in, arrays out."""
