"""Turn MLGO logs, flow simulations and binaries into training datasets, and load them."""
