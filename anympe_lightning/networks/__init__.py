"""The student network and the encoding of queries for it."""
