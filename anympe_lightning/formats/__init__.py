"""Files to models, queries and answers, and back."""
