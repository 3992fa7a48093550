"""A decorator that limits numerical libraries to one thread, for selection, scoring, repair and exploration.

Their matrices are small, so additional threads mostly add synchronization overhead: on a loaded machine they
were up to ten times slower. One thread also makes floating-point sums independent of the core count.
"""

from threadpoolctl import threadpool_limits

limit_to_one_thread = threadpool_limits.wrap(limits=1)
