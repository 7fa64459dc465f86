"""Holds all that crossed a congestion core's streams since its reset against the golden models.

A trace gives the order and the time of the events, and the inputs give their contents.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from rocekit.harness.scoreboard import Record, Word, compare
from rocekit_sim.model.congestion.dcqcn import ReactionPoint
from rocekit_sim.model.congestion.ecn import NotificationPoint
from rocekit_sim.model.congestion.flow_table import UNKNOWN
from rocekit_sim.model.congestion.lcc import NO_FEEDBACK, Estimator
from rocekit_sim.model.congestion.lcc_limiter import Limiter
from rocekit_sim.model.congestion.marker import MARK, Marker
from rocekit_sim.model.congestion.pacer import Bucket
from rocekit_spec.congestion.codes import FIRST_TICK, TIME_BITS, UNLIMITED, Control, Event
from rocekit_spec.congestion.hosts import host_pair
from rocekit_spec.congestion.parameters import NicParameters
from rocekit_spec.errors import MismatchError

MarkerEvent = tuple[int, int, Word]
"""Its kind, its time since the reset, and its input word."""


def _events(record: Record, trace: str, inputs: Mapping[Event, str]) -> Iterator[tuple[int, int, Word]]:
    """Each traced event, its time since the reset, and the input word that it took."""
    waiting = {int(event): record.words(stream) for event, stream in inputs.items()}
    for traced in record.words(trace):
        event = traced.get("event", Event.PACKET)
        word = traced if event == Event.POLL else next(waiting[event], None)
        if word is None or word.get("connection") != traced.get("connection"):
            raise MismatchError(f"{trace} has {traced}, where the input had {word}")
        yield event, ticks_since_reset(traced["now"]), word
    for event, rest in waiting.items():
        if lost := next(rest, None):
            raise MismatchError(f"{lost} went into {inputs[Event(event)]} and never took effect")


def ticks_since_reset(now: int) -> int:
    return (now - FIRST_TICK) % (1 << TIME_BITS)


def check_pacer(record: Record, parameters: NicParameters, registers: dict[str, int]) -> list[Bucket]:
    """Returns each connection's model, as the record leaves it."""
    buckets = [Bucket(parameters.mtu, registers) for _ in range(parameters.connections)]
    in_a_cycle = ["pacer_trace", "limit", "progress", "sent"]
    words = sorted(
        (cycle, place, word)
        for place, stream in enumerate(in_a_cycle)
        for cycle, word in zip(*record.traffic[stream], strict=True)
    )
    grants = []
    for _, place, packed in words:
        stream = in_a_cycle[place]
        word = record.streams[stream].layout.unpack(packed)
        bucket = buckets[word["connection"]]
        if stream == "pacer_trace":
            if bucket.visit(ticks_since_reset(word["now"]), bool(word["turn"])):
                grants.append({"connection": word["connection"], "fills": int(bucket.is_full())})
        elif stream == "limit":
            bucket.on_limit(word["rate"], word["window"])
        elif stream == "progress":
            bucket.on_progress(
                bool(word["granted"]), bool(word["ready"]), bool(word["repairing"]), word["in_flight"]
            )
        else:
            bucket.on_sent(word["bytes"])
    record.expect("grant", grants)
    return buckets


def check_notification(record: Record, registers: dict[str, int]) -> None:
    points: dict[int, NotificationPoint] = defaultdict(lambda: NotificationPoint(registers["cnp_interval"]))
    marks = _events(record, "notification_trace", {Event.PACKET: "marked"})
    record.expect("notify", [word for _, now, word in marks if points[word["connection"]].on_mark(now)])


def reaction_limits(record: Record, registers: dict[str, int]) -> list[Word]:
    """The ``limit`` words that DCQCN owes."""
    points: dict[int, ReactionPoint] = {}
    limits = []
    inputs = {Event.OPEN: "open", Event.ANSWER: "cnp", Event.PACKET: "sent"}
    for event, now, word in _events(record, "reaction_trace", inputs):
        connection = word["connection"]
        point = points.get(connection)
        if event == Event.OPEN:
            points.pop(connection, None)
            point = None
            if word["control"] == Control.DCQCN:
                point = points[connection] = ReactionPoint(registers)
            changed = word["control"] != Control.LCC
        elif event == Event.POLL:
            if point is None or now < point.due:
                raise MismatchError(f"connection {connection}'s timer acted at tick {now}, before it was due")
            changed = point.on_poll(now)
        elif point is None:
            changed = False
        else:
            changed = point.on_cnp(now) if event == Event.ANSWER else point.on_sent(now, word["bytes"])
        if changed:
            rate = UNLIMITED if point is None else point.rate
            limits.append({"connection": connection, "rate": rate, "window": UNLIMITED})
    return limits


def check_dcqcn(record: Record, registers: dict[str, int]) -> None:
    check_notification(record, registers)
    record.expect("limit", reaction_limits(record, registers))


def check_estimator(record: Record, parameters: NicParameters, registers: dict[str, int]) -> None:
    estimator, expected = Estimator(registers, parameters.tick_ns), []
    inputs = {Event.OPEN: "open", Event.PACKET: "arrival"}
    for event, now, word in _events(record, "estimator_trace", inputs):
        connection = word["connection"]
        if event == Event.OPEN:
            estimator.on_open(connection)
        elif (body := estimator.on_arrival(now, connection, word["bytes"], word["stamp"])) != NO_FEEDBACK:
            expected.append({"connection": connection, "body": body})
    record.expect("feedback", expected)


def limiter_limits(record: Record, parameters: NicParameters, registers: dict[str, int]) -> list[Word]:
    """The ``limit`` words that LCC owes."""
    limiters: dict[int, Limiter | None] = {}
    limits = []
    inputs = {Event.OPEN: "open", Event.ANSWER: "peer_feedback"}
    for event, now, word in _events(record, "limiter_trace", inputs):
        connection = word["connection"]
        if event == Event.OPEN:
            limiters[connection] = (
                Limiter(registers, parameters.tick_ns) if word["control"] == Control.LCC else None
            )
        limiter = limiters.get(connection)
        if limiter and (event == Event.OPEN or limiter.on_feedback(now, word["body"])):
            limits.append({"connection": connection, "rate": limiter.rate, "window": limiter.window})
    return limits


def check_lcc(record: Record, parameters: NicParameters, registers: dict[str, int]) -> None:
    check_estimator(record, parameters, registers)
    record.expect("limit", limiter_limits(record, parameters, registers))


def marker_events(record: Record) -> Iterator[MarkerEvent]:
    return _events(record, "trace", {Event.PACKET: "packet", Event.ANSWER: "answer", Event.OPEN: "setup"})


def marker_verdicts(events: Iterable[MarkerEvent], marker: Marker) -> Iterator[tuple[Word, int]]:
    """Each packet, with the model's verdict."""
    for event, now, word in events:
        if event == Event.OPEN:
            pair, is_reply = host_pair(word["sender_ip"], word["receiver_ip"]), bool(word["is_reply"])
            marker.on_setup(now, pair, word["qp"], word["request"], is_reply, bool(word["outgoing"]))
        elif event == Event.ANSWER:
            marker.on_answer(now, host_pair(word["dst_ip"], word["src_ip"]), word["dst_qp"], word["psn"])
        else:
            pair, asks = host_pair(word["src_ip"], word["dst_ip"]), bool(word["ack_request"])
            told, size = word["src_qp"] if word["told"] else UNKNOWN, word["bytes"]
            yield (
                word,
                marker.on_packet(now, pair, word["dst_qp"], word["psn"], asks, size, word["queue"], told),
            )


def check_marker(record: Record, marker: Marker) -> tuple[list[tuple[Word, int]], int]:
    """Returns each packet that drew CNPs, with its sender's QP, and how many; and the overflows.

    An overflow is a CNP that the model asks for, and that the hardware made a mark instead.
    """
    found = list(record.words("verdict"))
    expected: list[Word] = []
    notified, overflows = [], 0
    for word, verdict in marker_verdicts(marker_events(record), marker):
        if verdict > 0 and len(expected) < len(found) and found[len(expected)]["mark"]:
            verdict = MARK
            overflows += 1
        expected.append({"mark": int(verdict == MARK), "notified": max(verdict, 0)})
        if verdict > 0:
            notified.append((word | {"src_qp": marker.sender_qp}, verdict))
    compare("verdict", found, expected)
    return notified, overflows
