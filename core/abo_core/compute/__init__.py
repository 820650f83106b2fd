"""Compiled kernels, arrays, threads and Spark: what does the computing, whatever the subject."""
