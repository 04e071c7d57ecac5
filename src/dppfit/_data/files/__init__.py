"""Data files. Reading goes from bytes to `text`, to a `grid` of cells, to one of the layouts."""
