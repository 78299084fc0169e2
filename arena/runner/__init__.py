"""Plays the games that a format names: in this process, on local workers or on Dask."""
