"""The families of models that can be fitted, one to a file."""
