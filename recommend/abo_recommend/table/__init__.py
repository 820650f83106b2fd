"""A generation's product table, which kernels read and servers map from disk."""
