"""Crossed and nested random effects, held together through their sparse precision matrix."""
