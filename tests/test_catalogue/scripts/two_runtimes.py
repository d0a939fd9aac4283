"""Compare parallel work in torch and in scikit-learn's wheel with the results of one thread.

The arguments are the modules to import first. The wheel brings GNU's OpenMP runtime under a name of
its own, and torch uses LLVM's.
"""

import ctypes
import importlib
import sys
from concurrent.futures import ThreadPoolExecutor

for name in sys.argv[1:]:
    importlib.import_module(name)

import numpy  # noqa: E402
import torch  # noqa: E402
from sklearn.cluster import KMeans  # noqa: E402
from sklearn.ensemble import HistGradientBoostingRegressor  # noqa: E402
from sklearn.neighbors import NearestNeighbors  # noqa: E402
from threadpoolctl import ThreadpoolController  # noqa: E402

POINTS = numpy.random.default_rng(0).normal(size=(12000, 16))
THREADS = 4


def in_torch():
    points = torch.from_numpy(POINTS)
    return [torch.arange(3_000_000).sum(), points.T @ points, points.exp().sum(0), points.var()]


def in_sklearn():
    # KMeans and the neighbours call the closure's BLAS from inside their own parallel loops.
    means = KMeans(8, init=POINTS[:8], max_iter=5).fit(POINTS)
    trees = HistGradientBoostingRegressor(max_iter=5, random_state=0).fit(POINTS, POINTS[:, 0])
    near = NearestNeighbors(algorithm="brute").fit(POINTS).kneighbors(POINTS[:500])[1]
    return [means.cluster_centers_, means.labels_, trees.predict(POINTS), near]


def require_equal(found, expected):
    for one, other in zip(found, expected, strict=True):
        numpy.testing.assert_allclose(one, other, rtol=1e-9, atol=1e-9)


def in_team(runtime, work):
    """Run `work` in each thread of a parallel region of `runtime`, and return the results."""
    results = {}

    @ctypes.CFUNCTYPE(None, ctypes.c_void_p)
    def member(_):
        results[runtime.omp_get_thread_num()] = work()

    runtime.GOMP_parallel(member, None, THREADS, 0)
    assert sorted(results) == list(range(THREADS)), results.keys()
    return results.values()


controller = ThreadpoolController()
runtimes = {
    library.prefix: library.dynlib
    for library in controller.lib_controllers
    if library.user_api == "openmp"
}
assert sorted(runtimes) == ["libgomp", "libomp"], controller.info()
with controller.limit(limits=1):
    torch.set_num_threads(1)
    expected = {work: work() for work in (in_torch, in_sklearn)}
torch.set_num_threads(THREADS)
assert [runtime.omp_get_max_threads() for runtime in runtimes.values()] == [THREADS] * 2

turns = [in_torch, in_sklearn] * 3
for work in turns:
    require_equal(work(), expected[work])
with ThreadPoolExecutor(2) as pool:
    for work, found in zip(turns, pool.map(lambda work: work(), turns), strict=True):
        require_equal(found, expected[work])
for prefix, work in (("libgomp", in_torch), ("libomp", in_sklearn)):
    for found in in_team(runtimes[prefix], work):
        require_equal(found, expected[work])
print("equal")
