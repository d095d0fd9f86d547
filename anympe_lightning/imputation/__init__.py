"""Fill the holes of a table: learn a model of it, guess each cell, and write it back."""
