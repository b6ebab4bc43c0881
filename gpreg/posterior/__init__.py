"""What a fit knows, and its predictions of η."""
