"""The controller's two halves, DCQCN and the pacer, for one connection."""

from amaranth import Module, Signal, Value
from amaranth.lib import data, wiring

from rocekit_hw.bus.registers import RegisterFile
from rocekit_hw.congestion.dcqcn import ReactionRates, ReactionTimers
from rocekit_hw.congestion.pacer import Scheduler
from rocekit_hw.congestion.shell import feed
from rocekit_hw.lib.queues import fired, send
from rocekit_hw.lib.ram import Ram
from rocekit_hw.sack.detect.receiver import Receiver
from rocekit_hw.sack.retransmit.sender import Sender
from rocekit_spec.congestion.codes import FIRST_TICK, TIME_BITS
from rocekit_spec.congestion.dcqcn import DcqcnSettings
from rocekit_spec.congestion.pacer import PacerSettings
from rocekit_spec.sack.parameters import TICKS_IN_A_CONTROLLER_TICK
from rocekit_spec.sack.registers import controller_registers
from rocekit_spec.streamer.parameters import StreamerParameters


class Transport:
    """Adds the blocks to a module, and gives them their time, their settings and their memory.

    A setting that the streamer has no register for is a constant, which lets synthesis drop its logic.
    """

    def __init__(
        self, m: Module, parameters: StreamerParameters, registers: RegisterFile, tick: Value
    ) -> None:
        controller, link = parameters.controller, parameters.rate_control
        m.submodules.sender = self.sender = Sender(controller)
        m.submodules.receiver = self.receiver = Receiver(controller)
        m.submodules.pacer = self.pacer = Scheduler(link)
        m.submodules.reaction_timers = self.dcqcn = ReactionTimers(link)
        m.submodules.reaction_rates = rates = ReactionRates(link)
        feed(m, self.dcqcn.job, rates.job)
        feed(m, rates.limit, self.pacer.limit)

        now, running = Signal(TIME_BITS, init=FIRST_TICK), Signal()
        m.d.sync += [now.eq(now + tick), running.eq(self.sender.ready & self.receiver.ready)]
        fixed = {register.name: register.reset for register in controller_registers(controller)}
        for half in self.sender, self.receiver:
            m.d.comb += [
                half.now.eq(now[TICKS_IN_A_CONTROLLER_TICK.bit_length() - 1 :]),
                half.running.eq(running),
            ]
            _set(m, half.settings, registers.settings, fixed)
        fixed = DcqcnSettings().registers(link) | PacerSettings().registers(link)
        for block in self.pacer, self.dcqcn, rates:
            m.d.comb += [block.now.eq(now), block.tick.eq(tick)]
            _set(m, block.settings, registers.settings, fixed)
        m.d.comb += [
            registers.count[name].eq(self.sender.count[name]) for name in ("sent", "resent", "timeouts")
        ]
        m.d.comb += [registers.count.cnps.eq(self.dcqcn.count.cnps), self.sender.placement.ready.eq(1)]

        # A context is fetched once, as zeros, and never written back: the caches hold every connection.
        _serve(m, "sender_contexts", self.sender.contexts, 0)
        _serve(m, "receiver_contexts", self.receiver.contexts, 0)
        _serve(m, "records", self.sender.records, controller.work_requests)
        _serve(m, "timer_ring", self.sender.timers, len(controller.memory_regions["timer ring"]))

    def pace(self, m: Module, waiting: Value) -> None:
        """The pacer grants between two messages too if the next is ``waiting``, which hides its latency."""
        progress = self.sender.progress
        ready = progress.payload.ready | progress.payload.wants_work & waiting
        # DCQCN has no window. A word that is `granted` lets several grants be unanswered at once.
        send(
            m,
            self.pacer.progress,
            progress.valid,
            ready=ready,
            granted=1,
            connection=0,
            repairing=0,
            in_flight=0,
        )
        m.d.comb += progress.ready.eq(self.pacer.progress.ready)


def _set(m: Module, settings: data.View, registers: data.View, fixed: dict[str, int]) -> None:
    written = {name: registers[name] for name, _ in registers.shape()}
    m.d.comb += [settings[name].eq(written.get(name, fixed[name])) for name, _ in settings.shape()]


def _serve(m: Module, name: str, client: wiring.PureInterface, depth: int) -> None:
    """Backing memory of that many words, for a client of the controller. With none, all reads as zeros."""
    answer = client.read_done
    m.d.comb += [client.read.ready.eq(~answer.valid), client.write.ready.eq(client.write.valid)]
    m.d.sync += [
        answer.valid.eq(fired(client.read) | answer.valid & ~answer.ready),
        client.write_done.valid.eq(client.write.valid),
    ]
    if depth:
        m.submodules[name] = ram = Ram(len(answer.payload.data), depth)
        ram.write(m, client.write.valid, client.write.payload.index, client.write.payload.data)
        m.d.comb += answer.payload.data.eq(ram.read(m, client.read.payload.index, fired(client.read)))
