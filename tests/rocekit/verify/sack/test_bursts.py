"""Packets of one connection that meet in the receiver's pipeline, with timers and commands among them."""

import dataclasses
import random
from collections import Counter

import pytest

from cocotb_tests.sack.sizes import TINY_CONTROLLER
from rocekit.controller.session import Session
from rocekit.cores import CONTROLLER
from rocekit.export import export
from rocekit.harness.verilated import VerilatedRig
from rocekit.verify.sack.bursts import burst
from rocekit.verify.sack.stimulus import hasty_settings
from rocekit_spec.psn import PSN_MASK
from rocekit_spec.sack.codes import Action, State
from rocekit_spec.sack.parameters import ControllerParameters, ControllerSettings

COUNTERS = ("accepted", "duplicates", "refused", "discarded", "reordered", "sacks", "naks", "receiver_misses")
ODD = {"connections": 64, "cache": 8, "engines": 5, "pages": 20, "window": 64, "page_size": 8}
WIDE = {"connections": 4096, "cache": 256, "pages": 1024, "window": 4096, "page_size": 64}


def run(parameters, seed):
    rng = random.Random(seed)
    times = {"repeat_ns": rng.choice([1, 30]) * 256, "reorder_min_ns": rng.choice([0, 1, 3]) * 256}
    with VerilatedRig(export(CONTROLLER, parameters)) as rig:
        session = Session(rig, parameters, ControllerSettings(**hasty_settings() | times))
        model, offered = session.scoreboard.reference, 0
        connections = rng.sample(range(parameters.connections), [1, 2, 3, 2 * parameters.cache][seed % 4])
        script = rig.script()
        script.tick_every(rng.choice([1, 2, 8, 40]))
        for _ in range(150):
            bursts = []
            for connection in rng.sample(connections, min(len(connections), rng.choice([1, 1, 2, 6]))):
                if model.receiver(connection).state != State.OPEN or rng.random() < 0.03:
                    fields = {"psn": rng.choice([rng.getrandbits(24), PSN_MASK - rng.randrange(50)])}
                    fields |= {"action": rng.choice([*Action, Action.OPEN]), "sack": rng.random() < 0.9}
                    script.push("command", session.layouts["command"].pack(connection=connection, **fields))
                bursts.append(list(burst(model, connection, rng)))
            while bursts := [words for words in bursts if words]:
                script.push("descriptor", rng.choice(bursts).pop(0))
                offered += 1
            script.until("verdict", offered)
            script.run(rng.choice([*[1] * 27, 30, 300, 3000]))
            session.play(script)
            script = rig.script()
        session.finish()
        return Counter({name: rig.read(name) for name in COUNTERS})


@pytest.mark.parametrize(
    ("parameters", "seeds"),
    [
        pytest.param(ControllerParameters(), 4, id="default"),
        pytest.param(ControllerParameters(), 100, id="default-long", marks=pytest.mark.full),
        pytest.param(TINY_CONTROLLER, 100, id="tiny", marks=pytest.mark.full),
        pytest.param(dataclasses.replace(TINY_CONTROLLER, **ODD), 100, id="odd", marks=pytest.mark.full),
        pytest.param(ControllerParameters(**WIDE), 20, id="wide", marks=pytest.mark.full),
    ],
)
def test_every_word_is_the_models(parameters, seeds):
    totals = sum((run(parameters, seed) for seed in range(seeds)), Counter())
    assert all(totals[name] for name in COUNTERS)
