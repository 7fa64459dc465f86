"""The controllers that the benches run on."""

import dataclasses

from rocekit.cores import CONTROLLER
from rocekit.verify.mutation.regression import small
from rocekit_spec.sack.parameters import ControllerParameters

DEFAULT = ControllerParameters()
TINY_CONTROLLER = dataclasses.replace(small(CONTROLLER), connections=8, cache=2, send_cache=2)
NO_POOL = dataclasses.replace(TINY_CONTROLLER, pages=0, engines=1, send_engines=1, pending_reports=1)
ON_CHIP = dataclasses.replace(
    TINY_CONTROLLER, connections=4, cache=4, send_cache=4, work_requests=8, read_records=4
)
