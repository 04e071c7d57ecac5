"""Factorisations and searches on plain matrices."""
