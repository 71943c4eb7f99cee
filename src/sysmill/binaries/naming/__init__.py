"""What a function and its binary are called, and which functions share a split."""
