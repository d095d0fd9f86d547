"""Bayesian and Markov networks: products of tables."""
