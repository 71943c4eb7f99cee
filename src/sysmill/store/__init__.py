"""A dataset on disk or in an object store: files, manifests, receipts and the commit."""
