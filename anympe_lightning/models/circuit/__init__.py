"""Smooth, decomposable probabilistic circuits."""
