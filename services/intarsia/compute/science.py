"""SciPy, made safe for threads to load side by side. Its other packages load when first named.

numba and several of those packages import a module inside `scipy.linalg` before the package itself.
Two threads that do so at once each hold a lock that the other needs, and Python fails one of them.
"""

import scipy.linalg

__all__ = ["scipy"]
