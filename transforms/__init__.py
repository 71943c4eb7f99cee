"""PTransforms that also work in a pipeline of your own."""
