import gc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from lipcore import certify, predict
from lipcore.powerflow.operating_point import OperatingPoint
from tests import grids


def test_no_lu_factors_outlive_a_request():
    """SciPy would leak them if another thread freed them, and would fail the exit of the process."""

    def with_factors():
        return {id(one) for one in gc.get_objects() if type(one) is OperatingPoint and "factors" in vars(one)}

    model = replace(grids.grid_model())
    gc.collect()
    gc.disable()
    try:
        before = with_factors()
        with ThreadPoolExecutor(1) as pool:
            for outages in ([], ["1"]):
                pool.submit(predict, model, outages=outages, tolerance=grids.TWO_PERCENT, prove=True).result()
            pool.submit(certify, model).result()
        assert with_factors() <= before
    finally:
        gc.enable()
