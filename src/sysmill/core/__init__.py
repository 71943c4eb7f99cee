"""What every layer shares: errors, the contract of a table kind, and compiled kernels."""
