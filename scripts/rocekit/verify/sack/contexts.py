"""Holds each context that the controller writes back against the model.

A deadline may lie a second ahead, and a reorder window shows only at its edge. In memory both are plain.
"""

from typing import Any

from rocekit.controller.reference import Reference
from rocekit.harness.scoreboard import Word, mismatch
from rocekit_hw.sack.detect.state import receiver_geometry
from rocekit_hw.sack.retransmit.state import sender_geometry
from rocekit_sim.model.sack.receiver import Receiver
from rocekit_sim.model.sack.sender import Sender
from rocekit_spec.sack.codes import State
from rocekit_spec.sack.parameters import ControllerParameters


class Contexts:
    """Only the fields that mean something in a connection's state are compared."""

    def __init__(self, parameters: ControllerParameters, model: Reference) -> None:
        self._model = model
        self._layouts: dict[str, Any] = {
            "receiver contexts": receiver_geometry(parameters).context,
            "sender contexts": sender_geometry(parameters).context,
        }
        self.checked = 0

    def see(self, region: str, connection: int, beat: bytes) -> None:
        if not (layout := self._layouts.get(region)):
            return
        if region == "receiver contexts":
            wanted = _of_receiver(self._model.receiver(connection))
        else:
            wanted = _of_sender(self._model.sender(connection))
        bits = int.from_bytes(beat, "little")
        found = {name: (bits >> layout[name].offset) % (1 << layout[name].width) for name in wanted}
        wanted = {name: value % (1 << layout[name].width) for name, value in wanted.items()}
        if found != wanted:
            raise mismatch(f"{region}, number {connection}", found, wanted)
        self.checked += wanted["state"] == State.OPEN


def _of_receiver(it: Receiver) -> Word:
    if it.state != State.OPEN:
        return {"state": it.state}
    fields = {"state": it.state, "sack": it.sack, "expected": it.expected_psn, "msn": it.msn}
    fields |= {"nak_sent": it.nak_sent, "level": it.timer.level, "calm": it.timer.calm}
    return fields | ({"unknown": it.top + 1, "heard": it.heard} if it.pages else {})


def _of_sender(it: Sender) -> Word:
    if it.state != State.OPEN:
        return {"state": it.state}
    alike = "state sack selective timeout retry_limit rnr_limit completed sending rewind reads probed wait"
    fields = {name: int(getattr(it, name)) for name in [*alike.split(), "retries", "rnr_retries"]}
    fields |= {"oldest": it.oldest_psn, "next": it.next_psn, "rtt": it.rtt.ticks}
    fields["sampling"] = it.rtt.sample_psn >= 0
    if fields["sampling"]:
        fields |= {"sample_psn": it.rtt.sample_psn, "sample_time": it.rtt.sample_time}
    if it.reads:
        fields |= {"first_read": it.first_read, "response_psn": it.response_psn}
    if it.ticks_to_timer(0) >= 0:
        fields["deadline"] = it.deadline
    return fields
