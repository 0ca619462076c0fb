"""Lets numba read kernels that were compiled when a container image was built.

numba passes over a cache that it cannot write to. The Dockerfile names this class instead, in
NUMBA_CACHE_LOCATOR_CLASSES.
"""

from numba.core.caching import UserProvidedCacheLocator


class Prebuilt(UserProvidedCacheLocator):  # type: ignore[misc]
    """NUMBA_CACHE_DIR, writable or not."""

    def ensure_cache_path(self) -> None:
        """The build has made it."""
