"""The Beam graph of a build, and how it is planned and run."""
