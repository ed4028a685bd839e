"""A first look at each matrix, at a cost that its size does not set."""
