import pytest


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    """An empty cache. Builds keep the usual one, which holds the compiled kernels."""
    monkeypatch.setenv("SYSMILL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"
