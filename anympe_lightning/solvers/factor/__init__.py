"""Kernels and searches that work on a model's tables."""
