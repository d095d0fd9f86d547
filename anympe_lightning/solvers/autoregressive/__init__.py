"""Beam search, and `auto`, on models that give each variable's conditional."""
