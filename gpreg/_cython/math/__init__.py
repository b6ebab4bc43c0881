"""Linear algebra, vector functions and other arithmetic."""
