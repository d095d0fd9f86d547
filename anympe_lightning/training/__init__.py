"""GUIDE, SSMP and their data, as Lightning modules."""
