"""The local page: a thin layer over a classifier."""
