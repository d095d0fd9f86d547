"""Experiments and their report."""
