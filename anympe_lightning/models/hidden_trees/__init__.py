"""Mixtures of hidden Chow-Liu trees: circuits that are held as dense matrices."""
