"""Each turns NumPy batches into one framework's, and is imported only when asked for."""
