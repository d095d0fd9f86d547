"""Files of rows, queries, answers and estimates."""
