"""What every layer shares: variables, queries, answers, cells, files, limits and errors."""
