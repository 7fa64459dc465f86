"""The RoCEv2 endpoint."""

from amaranth import Cat, Module, Signal, Value
from amaranth.build import Platform
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from rocekit_hw.bus.memory import axi
from rocekit_hw.bus.registers import RegisterFile, axi_lite
from rocekit_hw.congestion.paths import PathSelector
from rocekit_hw.congestion.rate_control import RateControl
from rocekit_hw.endpoint.control.commands import Commands
from rocekit_hw.endpoint.control.completer import Completer
from rocekit_hw.endpoint.control.events import Events
from rocekit_hw.endpoint.control.health import Health
from rocekit_hw.endpoint.control.register_switch import RegisterSwitch
from rocekit_hw.endpoint.host.bursts import id_bits
from rocekit_hw.endpoint.host.reads import share_reads
from rocekit_hw.endpoint.host.writes import share_writes
from rocekit_hw.endpoint.inbound.receiving import Receiving
from rocekit_hw.endpoint.outbound.sending import Sending
from rocekit_hw.endpoint.shapes import Shapes, flow, struct
from rocekit_hw.endpoint.tables import add_table, store
from rocekit_hw.lib.arbiter import RoundRobinArbiter
from rocekit_hw.lib.queues import (
    Gate,
    backlog,
    fill,
    fired,
    fork,
    join,
    queue_from,
    send,
)
from rocekit_hw.lib.streams import stream_members
from rocekit_hw.sack.controller import Controller
from rocekit_hw.wire.framer import Framer
from rocekit_hw.wire.parser import Parser
from rocekit_spec.endpoint import registers
from rocekit_spec.endpoint.entries import DOORBELL
from rocekit_spec.endpoint.parameters import EndpointParameters
from rocekit_spec.endpoint.streams import endpoint_streams
from rocekit_spec.sack.parameters import TICKS_IN_A_CONTROLLER_TICK


class Endpoint(wiring.Component):
    """Reliable connections between Ethernet frames and host memory.

    Parameters
    ----------
    parameters : EndpointParameters

    Members
    -------
    rx, tx : frame streams
        To the MAC.
    side_rx, side_tx : frame streams
        All other traffic.
    doorbell, completion : streams
        For logic on the chip that takes a driver's place. ``completion`` is always ready.
    event : stream
        An armed completion queue has new entries in memory. It is always ready.
    m_axi : AXI4
        Host memory: queues and payload.
    m_axi_state : AXI4
        The controller's backing memory.
    s_axil : AXI4-Lite
        Registers.
    tick : In(1)
        A pulse every ``parameters.tick_ns``.
    """

    def __init__(self, parameters: EndpointParameters) -> None:
        self._parameters = parameters
        self._shapes = shapes = Shapes(parameters)
        self._controller, self._rate = (
            Controller(parameters.controller),
            RateControl(parameters.rate_control, responder=True),
        )
        self._parser, self._framer = Parser(parameters.wire), Framer(parameters.wire)
        self._receiving, self._sending, self._completer = (
            Receiving(shapes),
            Sending(shapes),
            Completer(shapes),
        )
        self._registers = RegisterFile(registers.own_registers(parameters))
        streams = endpoint_streams(parameters)
        host = axi(
            address_bits=parameters.address_bits, data_bits=parameters.width, id_bits=id_bits(parameters)
        )
        super().__init__(
            stream_members(streams, *streams)
            | {"m_axi": Out(host), "m_axi_state": Out(self._controller.m_axi.signature)}
            | {"s_axil": In(axi_lite(registers.ADDRESS_BITS)), "tick": In(1)}
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        shapes, receiving, sending, completer = self._shapes, self._receiving, self._sending, self._completer
        controller, rate, parser, framer = self._controller, self._rate, self._parser, self._framer
        faults = [receiving.placer.fault, sending.gather.fault, sending.scheduler.fault, completer.fault]
        faults.append(sending.replies.fault)
        health = Health(shapes, len(faults))
        for source, sink in [*zip(faults, health.faults, strict=True), (health.failure, completer.failure)]:
            join(m, source, sink)

        inside = receiving.build(m, parser, controller)
        outside = sending.build(m, framer, controller, rate)
        join(m, receiving.placer.job, sending.replies.job)
        m.d.comb += receiving.tracking.trackers.target.eq(sending.requests.target)
        self._tell_rate_control(m)
        counts = [*receiving.counts, *sending.counts, health.count, parser.count, framer.count]
        # Each comes before those that it feeds.
        backlogs = [inside, *self._hold_results(m, inside), *outside, health.backlog, *completer.backlogs]
        commands = Commands(shapes, len(backlogs))
        m.d.comb += [sink.eq(source) for source, sink in zip(backlogs, commands.backlogs, strict=True)]
        m.d.comb += commands.state.eq(health.state)
        join(m, commands.order, health.order)
        join(m, commands.command, receiving.tracking.command)
        join(m, receiving.tracking.reply, commands.reply)
        if self._parameters.path_selection:
            selector = self._add_path_selector(m, inside)
            fork(m, commands.open, (rate.open, 1), (selector.open, 1))
            fill(m, rate.open.payload, commands.open.payload)
            fill(m, selector.open.payload, commands.open.payload, value=commands.new.source_port)
            counts.append(selector.count)
        else:
            join(m, commands.open, rate.open)
        receiving.forget(m, commands.forget)
        join(m, commands.cancel, sending.replies.cancel)
        revokes = receiving.parking.revoke, sending.replies.revoke
        fork(m, commands.revoke, *((sink, 1) for sink in revokes))
        for sink in revokes:
            fill(m, sink.payload, commands.revoke.payload)
        with m.If(commands.draining):
            m.d.comb += sending.watchdog.needed.eq(1)
        self._tell_parser(m, commands.setup)

        receiving.hear(m, commands.setup, health.change)
        sending.hear(m, commands.setup, health.change)
        m.d.comb += [
            completer.setup.eq(commands.setup),
            completer.health.eq(health.change),
            health.setup.eq(commands.setup),
        ]

        m.submodules.completer, m.submodules.health = completer, health
        m.submodules.controller, m.submodules.rate_control = controller, rate
        m.submodules.parser, m.submodules.framer = parser, framer
        m.submodules.commands, m.submodules.registers = commands, self._registers
        self._join_ports(m)
        self._join_registers(m, commands, counts)
        return m

    def _hold_results(self, m: Module, inside: data.View) -> list[data.View]:
        """ACKs and completions wait for the writes of every packet that came before them.

        A send's completion also waits for the resends under way, which still read its WQE and its buffer.
        The completions' gates are too deep to fill while they wait for the controller. The ACKs' is not, so
        when it is full and waiting, ACKs are shed.
        """
        parameters, controller, completer = self._parameters, self._controller, self._completer
        scheduler, counter, most = self._sending.scheduler, self._receiving.counter, parameters.packets_inside
        tracking = self._receiving.tracking
        finished, depth = counter.finished.payload.shape(), 1 << most.bit_length()
        send_depth = 1 << (most + parameters.connections).bit_length()
        gates = {
            "ack_gate": Gate(tracking.ack.payload.shape(), depth, most=[most]),
            "receive_gate": Gate(finished, depth, most=[most]),
            "send_gate": Gate(finished, send_depth, most=[most, parameters.queue_depth + 2]),
        }
        for name, gate in gates.items():
            m.submodules[name] = gate
            m.d.comb += gate.backlogs[0].eq(inside)
        acks, receives, sends = gates.values()
        m.d.comb += sends.backlogs[1].eq(self._sending.requests.resends)
        # A resend that cannot leave would, through a full gate and the controller, stop the receive path.
        with m.If(sends.held & ~sends.i.ready):
            m.d.comb += self._sending.watchdog.needed.eq(1)

        send(m, acks.i, tracking.ack.valid, tracking.ack.payload)
        # To stall the controller here could deadlock: the gate may wait for packets that wait for its
        # verdicts.
        m.d.comb += tracking.ack.ready.eq(acks.i.ready | acks.held)
        m.d.comb += self._registers.count.acks_shed.eq(fired(tracking.ack) & ~acks.i.ready)
        join(m, acks.o, self._sending.replies.ack)
        join(m, counter.finished, receives.i)
        join(m, receives.o, completer.receives)

        progress = queue_from(m, "progress", controller.progress, 4)
        word = progress.payload
        fork(
            m,
            progress,
            (self._sending.demand.i, 1),
            (scheduler.progress, 1),
            (sends.i, word.completed | word.failure),
        )
        fill(m, self._sending.demand.i.payload, word)
        join(m, self._sending.demand.o, self._rate.progress)
        fill(m, scheduler.progress.payload, word)
        fill(m, sends.i.payload, word, count=word.completed, status=word.failure)
        fork(m, sends.o, (completer.sends, 1), (scheduler.completed, 1))
        for sink in completer.sends, scheduler.completed:
            fill(m, sink.payload, sends.o.payload)
        return [
            backlog(m, fired(controller.progress), fired(progress), 7),
            backlog(m, fired(tracking.completion), counter.done, 15),
            *(backlog(m, fired(gate.i), fired(gate.o), 2 * send_depth - 1) for gate in gates.values()),
        ]

    def _add_path_selector(self, m: Module, inside: data.View) -> PathSelector:
        """What has arrived waits for memory as its ACK does. The selector keeps too few values to do that."""
        parameters, addressing = self._parameters, self._sending.addressing
        m.submodules.path_selector = selector = PathSelector(parameters.rate_control)
        most = parameters.packets_inside
        m.submodules.path_gate = gate = Gate(
            selector.heard.payload.shape(), 1 << most.bit_length(), most=[most]
        )
        m.d.comb += [gate.backlogs[0].eq(inside), selector.lateness.eq(self._registers.settings.lateness)]
        join(m, self._receiving.admission.heard, gate.i)
        join(m, gate.o, selector.heard)
        join(m, addressing.leaving, selector.leaving)
        join(m, selector.choice, addressing.choice)
        return selector

    def _tell_parser(self, m: Module, setup: data.View) -> None:
        """Only a connection in sack mode has flags in the BTH's reserved bits."""
        modes, mode = add_table(m, "modes", {"sack": 1}, self._parameters.connections), self._parser.mode
        store(m, modes, setup.opening | setup.clearing, setup.index, sack=setup.new.sack | setup.clearing)
        m.d.comb += mode.sack.eq(modes.read(m, mode.qp, mode.en).sack)

    def _tell_rate_control(self, m: Module) -> None:
        rate, signs = self._rate, self._receiving.admission.signs
        sign = signs.payload
        branches = [
            (rate.marked, sign.marked),
            (rate.cnp, sign.cnp),
            (rate.arrival, sign.arrival),
            (rate.peer_feedback, sign.peer_feedback),
        ]
        fork(m, signs, *branches)
        for sink, _ in branches:
            fill(m, sink.payload, sign)

    def _join_ports(self, m: Module) -> None:
        parameters, parser, framer, receiving = self._parameters, self._parser, self._framer, self._receiving
        for source, sink in (
            (self.rx, parser.frames),
            (parser.side, self.side_rx),
            (self.side_tx, framer.side),
            (self._sending.watchdog.o, self.tx),
        ):
            join(m, source, sink)
        cqes = self._completer.cqes
        m.d.comb += [self.completion.valid.eq(cqes.valid), self.completion.payload.eq(cqes.payload)]
        wiring.connect(m, self._controller.m_axi, wiring.flipped(self.m_axi_state))

        unread = share_reads(m, self.m_axi, [*self._sending.readers, *receiving.readers], parameters)
        writers = [receiving.placer.writes, self._completer.writes]
        unwritten = share_writes(m, self.m_axi, writers, receiving.held_beats.o, parameters)
        m.d.comb += self._registers.count.host_errors.eq(unread | unwritten)

        ticks = Signal(range(TICKS_IN_A_CONTROLLER_TICK))
        m.d.sync += [self._rate.tick.eq(self.tick), ticks.eq(ticks + self.tick)]
        m.d.comb += self._sending.watchdog.tick.eq(self._rate.tick)
        m.d.sync += self._controller.tick.eq(self.tick & ticks.all())

    def _join_registers(self, m: Module, commands: Commands, counts: list[data.View]) -> None:
        parameters, file = self._parameters, self._registers
        settings, status, own = file.settings, file.status, registers.own_registers(parameters)
        files = {0: file.bus, registers.RATE_CONTROL_BASE: self._rate.s_axil}
        files[registers.CONTROLLER_BASE] = self._controller.s_axil
        windows = [(base, len(bus.awaddr)) for base, bus in files.items()]
        strobes = [own[name].address for name in registers.STROBES]
        m.submodules.register_switch = switch = RegisterSwitch(registers.ADDRESS_BITS, windows, strobes)
        wiring.connect(m, wiring.flipped(self.s_axil), switch.bus)
        for source, sink in zip(switch.files, files.values(), strict=True):
            wiring.connect(m, source, sink)

        def value(name: str, width: int) -> Value:
            return Cat(settings[word] for word in registers.word_names(name, width))

        port = {name: value(name, width) for name, width in registers.PORT_SETTINGS.items()}
        for part in self._parser, self._framer:
            fill(m, part.local, **{name: port[name] for name in ("mac", "ipv4", "ipv6")})
        fill(
            m,
            self._sending.addressing.cnp,
            traffic_class=port["cnp_traffic_class"],
            priority=port["cnp_priority"],
        )
        m.d.comb += [
            self._parser.lossy.eq(port["lossy"]),
            self._sending.requests.lookahead.eq(port["lookahead"]),
        ]
        fill(
            m,
            commands.new,
            **{name: value(f"new_{name}", width) for name, width in registers.ARGUMENTS.items()},
        )
        sizes = {f"size_{name}": getattr(parameters, name) for name in registers.SIZES}
        fill(m, status, commands.status, identity=registers.IDENTITY, version=registers.VERSION, **sizes)

        *doorbells, arm, command = switch.strobes
        self._add_events(m, arm, commands.setup)
        m.d.comb += [commands.i.valid.eq(command.valid), command.ready.eq(commands.i.ready)]
        m.d.comb += commands.i.payload.eq(settings.command)
        for pulses in counts:
            m.d.comb += [file.count[name].eq(pulses[name]) for name, _ in pulses.shape()]
        self._ring(m, doorbells, [settings.send_doorbell, settings.receive_doorbell])
        m.d.comb += file.count.cnps_sent.eq(fired(self._rate.notify))

    def _add_events(self, m: Module, arm: stream.Interface, setup: data.View) -> None:
        if not self._parameters.completion_events:
            m.d.comb += arm.ready.eq(1)
            return
        m.submodules.events = events = Events(self._shapes)
        join(m, self._completer.written, events.written)
        m.d.comb += [
            events.arm.valid.eq(arm.valid),
            events.arm.payload.eq(self._registers.settings.arm),
            arm.ready.eq(events.arm.ready),
            events.setup.eq(setup),
            events.tick.eq(self._rate.tick),
            self._registers.count.events.eq(events.o.valid),
        ]
        send(m, self.event, events.o.valid, events.o.payload)

    def _ring(self, m: Module, strobes: list[stream.Interface], words: list[Value]) -> None:
        shape = data.StructLayout(dict(self.doorbell.payload.shape().members))
        m.submodules.doorbell_arbiter = arbiter = RoundRobinArbiter(shape, 3)
        for receive, (strobe, word) in enumerate(zip(strobes, words, strict=True)):
            send(m, arbiter.i[receive], strobe.valid, struct(DOORBELL)(word), receive=receive)
            m.d.comb += strobe.ready.eq(arbiter.i[receive].ready)
        join(m, queue_from(m, "rung", self.doorbell), arbiter.i[2])
        doorbells = queue_from(m, "doorbells", arbiter.o)
        doorbell, sinks = (
            doorbells.payload,
            (self._sending.scheduler.doorbell, self._receiving.admission.posted),
        )
        exists = doorbell.connection < self._parameters.connections
        nowhere = flow({}).create()
        wanted = exists & ~doorbell.receive, exists & doorbell.receive, ~exists
        fork(m, doorbells, *zip([*sinks, nowhere], wanted, strict=True))
        for sink in sinks:
            fill(m, sink.payload, doorbell)
        ignored = self._sending.scheduler.count.ignored_doorbells
        m.d.comb += [
            # Two ignored doorbells in one cycle would count as one, so this one waits.
            nowhere.ready.eq(~ignored),
            self._registers.count.ignored_doorbells.eq(ignored | nowhere.valid),
        ]
