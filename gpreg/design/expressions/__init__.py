"""A formula's expressions, interpreted on columns or compiled to programs."""
