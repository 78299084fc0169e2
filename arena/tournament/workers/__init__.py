"""Where games are played: in the coordinator's process, in local processes, or on Dask."""
