"""Probabilistic models. Their structure is NumPy; torch is imported only for a relaxation."""
