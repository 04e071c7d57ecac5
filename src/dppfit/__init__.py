"""Exact sampling and maximum-likelihood fitting of determinantal point processes."""
