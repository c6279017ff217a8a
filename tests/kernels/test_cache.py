from numba.core.caching import _CacheLocator

from steadfit.kernels.vectors import kernel


def test_a_kernel_runs_where_no_folder_is_writable(monkeypatch):
    def refuse(locator):
        raise PermissionError

    monkeypatch.setattr(_CacheLocator, "ensure_cache_path", refuse)
    for signature in (None, "i8(i8)"):
        doubled = kernel(lambda x: 2 * x, signature)
        assert doubled(21) == 42 and doubled.stats.cache_path is None
