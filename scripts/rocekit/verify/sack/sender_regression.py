"""The sender's directed cases. Each states its outcome, apart from agreeing with the model."""

import itertools
import random
from collections.abc import Mapping
from typing import Any, Self

import cocotb

from rocekit.verify.sack.ports import Bench
from rocekit.verify.sack.stimulus import Stimulus, hasty_settings
from rocekit.verify.testbench.given import Dut, given, seeded
from rocekit.verify.testbench.limits import bench_test, reached, skip_unless
from rocekit_spec.psn import PSN_MASK
from rocekit_spec.sack.codes import (
    MAX_MESSAGE_BYTES,
    PROBED_AGE,
    AckKind,
    Action,
    Cause,
    Failure,
    Half,
    SendKind,
    State,
    Work,
)
from rocekit_spec.sack.parameters import ControllerParameters
from rocekit_spec.wire import Opcode

QUICK = {"initial_rtt_ns": 10 * 256, "poll_ns": 256, "response_gap_ns": 5 * 256}


def timeout_of(least: int) -> tuple[int, int]:
    """The shortest timeout of that many ticks or more: its code, and its ticks."""
    return min(
        (code, it)
        for code, it in enumerate(given(ControllerParameters).timeout_ticks())
        if code and it >= least
    )


def rnr_wait() -> tuple[int, int]:
    """The shortest wait of 30 ticks or more: its code, and its ticks."""
    return min(
        (code, it) for code, it in enumerate(given(ControllerParameters).rnr_ticks()) if code and it >= 30
    )


class OneSender(Bench):
    """Connection 1, with an MTU of 256."""

    @classmethod
    async def opened(cls, dut: Dut, settings: Mapping[str, int] = QUICK, **fields: int) -> Self:
        bench = await cls.started(dut, **settings)
        await bench.open(1, half=Half.SENDER, **fields)
        return bench

    async def post(self, work: int, length: int, cookie: int = 0, **fields: int) -> Any:
        self.push("work", connection=1, opcode=work, length=length, cookie=cookie, **fields)
        return (await self.take("progress", "refused", "failure"))[-1]

    def grant(self, count: int, connection: int = 1) -> None:
        for _ in range(count):
            self.push("grant", connection=connection)

    async def drain(self, *names: str) -> list[Any]:
        """Grant until there is nothing to send."""
        sent: list[Any] = []
        while True:
            self.push("grant", connection=1)
            ((kind, *fields),) = await self.take("send", "kind", *names)
            if kind == SendKind.NOTHING:
                return sent
            sent.append(tuple(fields) if len(names) > 1 else fields[0])

    async def hear(self, kind: int, psn: int, **fields: int) -> Any:
        self.push("peer_ack", connection=1, kind=kind, psn=psn & PSN_MASK, **fields)
        return (await self.take("progress", "completed", "refused", "failure"))[-1]

    async def time_out(self) -> tuple[int, int]:
        """Returns the ticks that it took, and the failure."""
        await self.take("progress", "cause")
        began, self.tick_every = self.ticks, 16
        await self.until(lambda: self.seen["progress"])
        self.tick_every = 0
        ((cause, failure),) = await self.take("progress", "cause", "failure")
        assert cause == Cause.TIMER
        return self.ticks - began, failure


@bench_test
async def messages_are_cut_and_completed_across_the_wrap(dut: Dut) -> None:
    bench = await OneSender.opened(dut, psn=-2, msn=-1)
    await bench.post(Work.WRITE_WITH_IMMEDIATE, 600)
    assert await bench.drain("opcode", "psn", "offset", "length") == [
        (Opcode.WRITE_FIRST, PSN_MASK - 1, 0, 256),
        (Opcode.WRITE_MIDDLE, PSN_MASK, 256, 256),
        (Opcode.WRITE_LAST_WITH_IMMEDIATE, 0, 512, 88),
    ]
    await bench.post(Work.SEND, 0)
    assert await bench.drain("opcode", "psn", "length") == [(Opcode.SEND_ONLY, 1, 0)]
    assert [await bench.hear(AckKind.ACK, psn, msn=msn) for psn, msn in [(1, 0), (2, 1)]] == [(1, 0, 0)] * 2


@bench_test
async def a_sack_resends_just_what_it_names_with_its_attributes(dut: Dut) -> None:
    bench = await OneSender.opened(dut)
    bench.needs(work_requests=4)
    for cookie in 10, 11, 12:
        await bench.post(Work.SEND, 300, cookie)
        await bench.drain("psn")
    await bench.post(Work.SEND, 1, 13)
    for _ in range(2):
        await bench.hear(AckKind.SACK, 1, base=0, lost=0b0110)
    assert await bench.drain("kind", "psn", "cookie", "offset", "length") == [
        (SendKind.RESEND, 1, 10, 256, 44),
        (SendKind.RESEND, 2, 11, 0, 256),
        (SendKind.NEW, 6, 13, 0, 1),
    ]
    assert await bench.read("resent") == 2 and await bench.read("lookups") >= 2


@bench_test
async def what_was_never_sent_is_counted_and_ignored(dut: Dut) -> None:
    bench = await OneSender.opened(dut)
    await bench.post(Work.WRITE, 512)
    await bench.drain("psn")
    assert await bench.hear(AckKind.ACK, 3) == (0, 1, 0)
    assert await bench.hear(AckKind.SACK, 0, base=0, lost=0b100) == (0, 1, 0)
    assert await bench.drain("psn") == [] and await bench.read("sender_refused") == 2
    assert await bench.post(Work.WRITE, MAX_MESSAGE_BYTES + 1) == (0, Failure.MESSAGE_TOO_LONG)


@bench_test
async def it_never_passes_the_peers_window(dut: Dut) -> None:
    bench = await OneSender.started(dut, peer_window=6)
    await bench.open(1, half=Half.SENDER)
    await bench.post(Work.WRITE, MAX_MESSAGE_BYTES)
    assert await bench.drain("psn") == list(range(6))
    await bench.hear(AckKind.SACK_REST, 2, base=4)
    assert await bench.drain("psn") == [4, 5, 6, 7]


@bench_test
async def holes_do_not_count_against_the_path_window(dut: Dut) -> None:
    bench = await OneSender.started(dut, path_window=4)
    await bench.open(1, half=Half.SENDER)
    await bench.post(Work.WRITE, 10_000)
    assert await bench.drain("psn") == [0, 1, 2, 3]
    await bench.hear(AckKind.SACK, 0, base=3)
    assert await bench.drain("psn") == [4, 5, 6]


@bench_test
async def a_repair_waits_for_room_in_the_path_window(dut: Dut) -> None:
    bench = await OneSender.opened(dut, {"path_window": 4})
    await bench.post(Work.WRITE, 1024)
    await bench.drain("psn")
    await bench.hear(AckKind.SACK, 0, base=0, lost=0b11)
    assert await bench.drain("psn") == []
    bench.push("peer_ack", connection=1, kind=AckKind.SACK, psn=0, base=1)
    assert (await bench.take("progress", "ready", "repairing", "in_flight"))[-1] == (1, 0, 768)
    assert await bench.drain("psn", "ack_request") == [(0, 1)]
    bench.push("peer_ack", connection=1, kind=AckKind.SACK, psn=0, base=4)
    assert (await bench.take("progress", "ready", "repairing", "in_flight"))[-1] == (1, 1, 0)
    assert await bench.drain("psn") == [1]


@cocotb.parametrize(window=["peer_window", "path_window"])
@bench_test
async def the_packet_that_fills_a_window_asks_for_an_ack(dut: Dut, window: str) -> None:
    bench = await OneSender.opened(dut, {window: 4, "ack_interval": 256}, psn=1)
    await bench.write(ack_mask=255)
    bench.model.port.ack_mask = 255
    await bench.post(Work.WRITE, 10_000)
    bench.push("grant", connection=1, fills=1)
    assert await bench.take("send", "ack_request") == [1]
    assert await bench.drain("ack_request") == [0, 0, 1]


@bench_test
async def a_report_that_may_have_crossed_its_answer_is_ignored(dut: Dut) -> None:
    bench = await OneSender.opened(dut, QUICK | {"repeat_ns": 5 * 256})
    await bench.post(Work.WRITE, 512)
    await bench.drain("psn")
    for age, resent in (0, [0]), (1, []), (2, []), (3, [0]), (PROBED_AGE, []):
        await bench.hear(AckKind.SACK, 0, base=0, lost=1, age=age)
        assert await bench.drain("psn") == resent
    await bench.time_out()
    assert await bench.drain("kind") == [SendKind.PROBE]
    for resent in [0], []:
        await bench.hear(AckKind.SACK, 0, base=0, lost=1, age=PROBED_AGE)
        assert await bench.drain("psn") == resent


@cocotb.parametrize(whole=[False, True])
@bench_test
async def a_whole_lost_page_that_finds_no_place_starts_a_rewind(dut: Dut, whole: bool) -> None:
    bench = await OneSender.opened(dut)
    size, places = bench.parameters.page_size, bench.parameters.pending_reports
    count, page = (places + 2) * size, (1 << size) - 1
    skip_unless(count <= bench.parameters.window, "it needs a window of two pages more than pending_reports")
    await bench.post(Work.WRITE, 256 * count)
    await bench.drain("psn")
    for place in [*range(places), 0]:
        await bench.hear(AckKind.SACK, 0, base=place * size, lost=page)
    await bench.hear(AckKind.SACK, 0, base=places * size, lost=page >> (not whole))
    assert await bench.drain("psn") == list(range(count if whole else places * size))


@bench_test
async def numbered_work_cannot_overtake_a_refused_request(dut: Dut) -> None:
    bench = await OneSender.opened(dut, msn=7)
    assert [(await bench.post(Work.SEND, 1, numbered=1, sequence=it))[0] for it in (7, 0)] == [0, 1]
    await bench.drain("psn")
    assert [(await bench.post(Work.SEND, 1, numbered=1, sequence=it))[0] for it in (1, 0)] == [1, 0]


@bench_test
async def a_lost_tail_is_probed_with_back_off_up_to_the_retry_limit(dut: Dut) -> None:
    timeout, longest = timeout_of(41)
    bench = await OneSender.opened(dut, timeout=timeout, retry_limit=1)
    await bench.post(Work.SEND, 300)
    await bench.drain("psn")
    for due in 20, 40, longest:
        waited, failure = await bench.time_out()
        assert due < waited < due + 8 and not failure
        assert await bench.drain("kind", "psn") == [(SendKind.PROBE, 1)]
    assert (await bench.time_out())[1] == Failure.RETRIES_SPENT


@cocotb.parametrize(fills=[0, 1])
@bench_test
async def a_due_probe_goes_before_a_resend_that_fills_the_window(dut: Dut, fills: int) -> None:
    bench = await OneSender.opened(dut)
    await bench.post(Work.WRITE, 1024)
    await bench.drain("psn")
    await bench.hear(AckKind.SACK, 0, base=0, lost=1)
    await bench.time_out()
    bench.push("grant", connection=1, fills=fills)
    assert await bench.take("send", "kind") == [SendKind.PROBE if fills else SendKind.RESEND]


@bench_test
async def standard_mode_goes_back_n(dut: Dut) -> None:
    timeout, ticks = timeout_of(32)
    bench = await OneSender.opened(dut, sack=False, timeout=timeout)
    await bench.post(Work.WRITE, 1024)
    await bench.drain("psn")
    await bench.hear(AckKind.NAK_SEQUENCE, 2)
    assert await bench.drain("psn") == [2, 3]
    assert (await bench.time_out())[0] > ticks
    assert await bench.drain("kind", "psn") == [(SendKind.RESEND, 2), (SendKind.RESEND, 3)]
    assert await bench.hear(AckKind.NAK_ACCESS, 3) == (0, 0, Failure.REMOTE_ACCESS)


@bench_test
async def rnr_waits_and_spends_only_its_own_retries(dut: Dut) -> None:
    timer, ticks = rnr_wait()
    bench = await OneSender.opened(dut, retry_limit=0, rnr_limit=2)
    await bench.post(Work.SEND, 10)
    for _ in range(2):
        assert await bench.drain("psn") == [0]
        await bench.hear(AckKind.NAK_RNR, 0, rnr_timer=timer)
        assert await bench.drain("psn") == []
        waited, failure = await bench.time_out()
        assert waited >= ticks and not failure
    assert await bench.hear(AckKind.NAK_RNR, 0, rnr_timer=timer) == (0, 0, Failure.RNR_RETRIES_SPENT)


@cocotb.parametrize(sack=[False, True])
@bench_test
async def after_an_rnr_nak_one_packet_is_tried_until_it_is_accepted(dut: Dut, sack: bool) -> None:
    (timeout, longest), (timer, ticks) = timeout_of(41), rnr_wait()
    bench = await OneSender.opened(dut, sack=sack, timeout=timeout)
    await bench.post(Work.SEND, 1024)
    await bench.drain("psn")
    await bench.hear(AckKind.NAK_RNR, 1, rnr_timer=timer)
    for due in ticks, 20 if sack else longest, 40 if sack else longest:
        assert due < (await bench.time_out())[0] < due + 8
        await bench.hear(AckKind.NAK_SEQUENCE, 1)
        assert await bench.drain("psn", "ack_request") == [(1, 1)]
    await bench.hear(AckKind.ACK, 2)
    assert await bench.drain("psn") == [2, 3]


@bench_test
async def a_selective_read_places_any_response_and_asks_only_for_holes(dut: Dut) -> None:
    bench = await OneSender.opened(dut, selective=1)
    bench.needs_none("read_records")
    starts = []
    for work, length in (Work.READ, 700), (Work.FETCH_ADD, 8):
        await bench.post(work, length, cookie=work)
        await bench.drain("psn")
        starts.append((await bench.take("progress", "starts_reads"))[0])
    assert starts == [1, 0]
    assert [await bench.hear(AckKind.RESPONSE, psn) for psn in (3, 2, 0)] == [(0, 0, 0)] * 3
    placed = await bench.take("placement", "cookie", "offset", "length", "last")
    assert placed == [(Work.FETCH_ADD, 0, 8, 1), (Work.READ, 512, 188, 1), (Work.READ, 0, 256, 0)]
    await bench.hear(AckKind.SACK, 1, base=0, lost=0b10, tracked=1)
    assert await bench.drain("opcode", "psn", "offset", "length") == [(Opcode.READ_REQUEST, 1, 256, 256)]
    assert await bench.hear(AckKind.ACK, 4, msn=2) == (0, 0, 0)
    assert await bench.hear(AckKind.ACK, 4, msn=3, tracked=1) == (0, 1, 0)
    assert await bench.hear(AckKind.ACK, 4, msn=2, tracked=1) == (2, 0, 0)


@bench_test
async def only_its_responses_complete_a_read(dut: Dut) -> None:
    bench = await OneSender.opened(dut)
    bench.needs_none("read_records")
    await bench.post(Work.READ, 700)
    assert await bench.drain("opcode", "psn", "length") == [(Opcode.READ_REQUEST, 0, 700)]
    await bench.post(Work.FETCH_ADD, 8)
    assert await bench.drain("opcode", "psn") == [(Opcode.FETCH_ADD, 3)]
    for psn in 0, 2:
        await bench.hear(AckKind.RESPONSE, psn)
    assert await bench.hear(AckKind.ACK, 4, msn=2) == (0, 0, 0)
    await bench.time_out()
    assert await bench.drain("psn", "offset", "length") == [(1, 256, 444), (3, 0, 8)]
    assert [(await bench.hear(AckKind.RESPONSE, psn))[0] for psn in (1, 2, 3)] == [0, 1, 1]
    placed = await bench.take("placement", "accepted", "offset", "length")
    assert placed == [(1, 0, 256), (0, 0, 0), (1, 256, 256), (1, 512, 188), (1, 0, 8)]


@bench_test
async def a_failed_context_fails_its_connection_alone(dut: Dut) -> None:
    bench = await OneSender.opened(dut)
    bench.needs(connections=4)
    bench.memory.fails = lambda kind, address: address == bench.address("sender contexts", 2)
    for connection in 2, 1:
        bench.push("work", connection=connection, opcode=Work.SEND, length=1)
    results = await bench.take("progress", "connection", "failure", "ready")
    assert sorted(results) == [(1, 0, 1), (2, 0, 0), (2, Failure.MEMORY, 0)]


@bench_test
async def failed_saves_fail_their_connections_though_they_hold_every_engine(dut: Dut) -> None:
    bench = await OneSender.opened(dut)
    bench.needs(connections=bench.parameters.send_engines + 2)
    victims = range(2, 2 + bench.parameters.send_engines)
    await bench.open(*victims, half=Half.SENDER)
    broken = {bench.address("work requests", it * bench.parameters.work_requests) for it in victims}
    bench.memory.fails = lambda kind, address: address in broken
    bench.memory.hold_write_answers(True)
    for connection in *victims, 1:
        bench.push("work", connection=connection, opcode=Work.SEND, length=1)
    await bench.cycles(100 + 10 * len(victims))
    assert {word["connection"] for word in bench.fields("progress")} == set(victims)
    bench.memory.hold_write_answers(False)
    await bench.cycles(300 + 20 * len(victims))
    results = await bench.take("progress", "connection", "failure", "ready")
    failures = [(it, Failure.MEMORY, 0) for it in victims]
    assert sorted(results) == sorted([(it, 0, 1) for it in (1, *victims)] + failures)


@bench_test
async def only_a_lookup_or_a_command_waits_for_a_save(dut: Dut) -> None:
    bench = await OneSender.opened(dut)
    bench.needs_none("allocate_in_turn")
    bench.needs(work_requests=4)
    bench.memory.hold_write_answers(True)
    for cookie in 5, 6:
        await bench.post(Work.SEND, 1, cookie)
        assert await bench.drain("cookie") == [cookie]
    await bench.hear(AckKind.SACK, 0, base=0, lost=1)
    bench.push("grant", connection=1)
    await bench.cycles(100)
    assert not bench.seen["send"] and not await bench.read("lookups")
    bench.memory.hold_write_answers(False)
    assert await bench.take("send", "cookie") == [5]

    bench.memory.hold_write_answers(True)
    await bench.post(Work.SEND, 1)
    bench.seen["reply"].clear()
    bench.command(1, Action.CLOSE, Half.SENDER)
    await bench.cycles(100)
    assert not bench.seen["reply"]
    bench.memory.hold_write_answers(False)
    assert await bench.take("reply", "state") == [State.CLOSED]


@bench_test
async def no_save_is_forgotten_however_slow_the_memory(dut: Dut) -> None:
    bench = await OneSender.opened(dut)
    bench.needs_none("allocate_in_turn")
    bench.memory.hold_write_answers(True)
    for count in range(1, 64):
        bench.push("work", connection=1, opcode=Work.SEND, length=1)
        await bench.cycles(30)
        if not bench.scoreboard.is_settled:
            break
        await bench.drain("psn")
        await bench.hear(AckKind.ACK, count, msn=count)
    assert 16 < count < 32
    bench.memory.hold_write_answers(False)
    assert await bench.drain("psn") == [count - 1]


@cocotb.parametrize(troubled=[False, True])
@bench_test
async def runs_of_events_follow_each_other(dut: Dut, troubled: bool) -> None:
    bench = await OneSender.opened(dut, hasty_settings(8 * troubled))
    bench.tick_every = 16
    if troubled:
        records = bench.address("work requests", 0)
        bench.memory.fails = lambda kind, address: address >= records and random.random() < 0.05
        bench.memory.slow_down(0.3)
        bench.stalls["progress"] = 0.2
    stimulus = Stimulus(bench.model, bench.parameters, [1], seeded())
    commits: list[int] = []
    bench.watchers.append(lambda stream, _: commits.append(bench.cycle) if stream == "sender_trace" else None)
    for _ in range(400):
        for stream, word in stimulus.run_of_sends():
            bench.push(stream, word)
        await bench.settle()
    chained = sum(later == earlier + 1 for earlier, later in itertools.pairwise(commits))
    assert chained > len(commits) / 8 or bench.parameters.allocate_in_turn
    assert troubled or not bench.scoreboard.faulted
    reached(bench.scoreboard.faulted or not troubled, "a memory error")


@bench_test
async def a_damaged_timer_ring_is_shown(dut: Dut) -> None:
    bench = await OneSender.opened(dut)
    bench.memory.fails = lambda *access: access == ("read", bench.address("timer ring", 0))
    await bench.post(Work.SEND, 1)
    assert not await bench.read("timers_lost")
    await bench.drain("psn")
    await bench.cycles(50)
    assert await bench.read("timers_lost")
