"""What a fit says of each of its terms."""
