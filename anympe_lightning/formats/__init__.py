"""Files to models, queries and answers and back: one module a format."""
