"""The student, its objective, and ITSELF."""
