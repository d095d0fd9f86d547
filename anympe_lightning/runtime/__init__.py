"""Compiling, threads and the clock."""
