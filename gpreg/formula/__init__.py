"""From the text of a formula to an immutable specification."""
