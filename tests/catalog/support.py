from tests.support import toml


def make_files(root, *paths):
    """Make files that each hold their own path."""
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(path.encode(errors="surrogateescape"))
    return root


def write_catalog(folder, entries):
    (folder / "mill.toml").write_text(f"catalog = {toml(entries)}\n")
    return folder / "mill.toml"


def contents_by_path(dataset):
    return {benchmark.uri.path: benchmark.contents for benchmark in dataset}
