"""The congestion cores' streams, to the bit."""

from rocekit_spec.congestion import codes
from rocekit_spec.congestion.parameters import MarkerParameters, NicParameters
from rocekit_spec.frames import frame_port
from rocekit_spec.layout import Field, Layout, StreamPort, Streams
from rocekit_spec.psn import PSN_BITS
from rocekit_spec.wire import QP_BITS

STAMP = Layout(
    Field("time", codes.STAMP_BITS, "the sender's clock, in ticks"),
    Field("tick", 10, "the sender's tick_ns, less 1"),
    Field("version", 2, str(codes.STAMP_VERSION)),
)
"""LCC's time-stamp header."""
FEEDBACK = Layout(
    Field("rate", codes.RATE_BITS, "the rate that was received, or if crowded the connection's share"),
    Field(
        "transit", codes.TRANSIT_BITS, "the least of arrival less stamp, in ticks, among the largest packets"
    ),
    Field("echo", codes.TRANSIT_BITS - codes.ECHO_SHIFT, "the receiver's clock less that, in fours of ticks"),
    Field("size_class", 3, "of those packets"),
    Field("crowded", 1, "the last hop is full, and others share it"),
    Field("version", 2, str(codes.FEEDBACK_VERSION)),
)
"""The body of LCC's feedback frame."""
CNP_ADDRESS = Layout(
    Field("src_ip", 32, "the packet's IPv4 source; the first byte is the most significant"),
    Field("dst_ip", 32, "its destination"),
    Field("src_qp", QP_BITS, "the sender's QP, if it is told"),
    Field("src_mac", 48, "the packet's Ethernet source, to which a CNP goes"),
    Field("dst_mac", 48, "its Ethernet destination, from which a CNP comes"),
    Field("vlan_valid", 1, "it has a VLAN tag"),
    Field("vlan", 12, "its VLAN"),
    Field("udp_port", 16, "its UDP source port"),
    Field("pkey", 16, "its partition key"),
)
"""What a CNP takes from the data packet that drew it."""

_BYTES = Field("bytes", codes.PACKET_BITS, "on the wire, with preamble and gap")
_NOW = Field("now", codes.TIME_BITS, f"the tick that it used, counting from {codes.FIRST_TICK:#x}")
_EVENT = Field("event", 2, "what took effect", codes.Event)


def pacer_streams(parameters: NicParameters) -> Streams:
    connection = _connection(parameters)
    progress = Layout(
        connection,
        Field("granted", 1, "a grant caused this word"),
        Field("ready", 1, "it has something to send"),
        Field("repairing", 1, "that is a repair which the window does not hold back"),
        Field("in_flight", 31, "bytes that may be in the network"),
    )
    grant = Layout(connection, Field("fills", 1, "the packet fills the window, so it must ask for an ACK"))
    trace = Layout(connection, Field("turn", 1, "it may be granted a packet"), _NOW)
    return _named(
        _limit(parameters, is_input=True),
        StreamPort("progress", True, progress, "A connection's work or its bytes in flight have changed."),
        StreamPort("grant", False, grant, "The connection may send one packet."),
        _sent(parameters),
        StreamPort("pacer_trace", False, trace, "Each visit; it sees the words of earlier cycles.", True),
    )


def dcqcn_streams(parameters: NicParameters) -> Streams:
    connection = _connection(parameters)
    alone, timed, trace = Layout(connection), Layout(connection, _NOW), Layout(connection, _EVENT, _NOW)
    return _named(
        StreamPort("marked", True, alone, "A packet has arrived with ECN's congestion mark."),
        StreamPort("notify", False, alone, "Send a CNP to the connection's peer."),
        _open(parameters),
        StreamPort("cnp", True, alone, "A CNP has arrived."),
        _sent(parameters),
        _limit(parameters, is_input=False),
        StreamPort("notification_trace", False, timed, "Each mark, as it takes effect.", True),
        StreamPort(
            "reaction_trace", False, trace, "Each open, CNP and packet, and each poll that acts.", True
        ),
    )


def lcc_streams(parameters: NicParameters) -> Streams:
    connection = _connection(parameters)
    arrival = Layout(connection, _BYTES, Field("stamp", 32, "the packet's time-stamp header"))
    feedback = Layout(connection, Field("body", 64, "the body of the feedback frame"))
    trace = Layout(connection, _EVENT, _NOW)
    return _named(
        _open(parameters),
        StreamPort("arrival", True, arrival, "A packet with a time stamp has arrived."),
        StreamPort("feedback", False, feedback, "Send a feedback frame to the connection's peer."),
        StreamPort("peer_feedback", True, feedback, "A feedback frame has arrived."),
        _limit(parameters, is_input=False),
        StreamPort("estimator_trace", False, trace, "Each open and arrival, as it takes effect.", True),
        StreamPort("limiter_trace", False, trace, "Each open and feedback, as it takes effect.", True),
    )


def marker_streams(parameters: MarkerParameters) -> Streams:
    qp, psn = Field("dst_qp", QP_BITS, "from the BTH"), Field("psn", PSN_BITS, "from the BTH")
    packet = Layout(
        _BYTES,
        Field("queue", codes.QUEUE_BITS, "bytes that are waiting to leave by this port"),
        qp,
        psn,
        Field("ack_request", 1, "from the BTH"),
        Field("told", 1, "src_qp holds the sender's QP, which need not be learnt"),
        *CNP_ADDRESS.fields,
    )
    answer = Layout(*CNP_ADDRESS.fields[:2], qp, psn)
    setup = Layout(
        Field("sender_ip", 32, "the host whose data would leave by this port"),
        Field("receiver_ip", 32, "the host beyond this port"),
        Field("qp", QP_BITS, "the message's local QPN"),
        Field("request", 32, "the local communication ID of a REQ, or the remote one of a REP"),
        Field("is_reply", 1, "it is a REP"),
        Field("outgoing", 1, "it leaves by this port, and so is from sender_ip"),
    )
    verdict = Layout(
        Field("mark", 1, "set its ECN bits to CE"), Field("notified", 4, "CNPs to be sent for it")
    )
    return _named(
        StreamPort("packet", True, packet, "A RoCE data packet is joining the port's queue."),
        StreamPort("verdict", False, verdict, "One for each packet."),
        StreamPort("answer", True, answer, "An ACK has come in by this port."),
        StreamPort("setup", True, setup, "An RDMA CM REQ or REP has passed this port, either way."),
        *[frame_port("cnp", False, parameters.width, "CNPs, to forward like any frame.")] * parameters.framer,
        StreamPort(
            "trace", False, Layout(_EVENT, _NOW), "Each input, as it takes effect. OPEN is a setup.", True
        ),
    )


def rate_control_streams(parameters: NicParameters) -> Streams:
    parts = {**pacer_streams(parameters), **dcqcn_streams(parameters), **lcc_streams(parameters)}
    return parts | _named(_limit(parameters, is_input=False, is_monitor=True))


def _named(*ports: StreamPort) -> dict[str, StreamPort]:
    return {port.name: port for port in ports}


def _connection(parameters: NicParameters) -> Field:
    return Field("connection", parameters.connection_bits, "the connection's number")


def _open(parameters: NicParameters) -> StreamPort:
    layout = Layout(_connection(parameters), Field("control", 2, "3 acts as NONE", codes.Control))
    return StreamPort("open", True, layout, "A connection starts afresh, under that congestion control.")


def _sent(parameters: NicParameters) -> StreamPort:
    layout = Layout(_connection(parameters), _BYTES)
    return StreamPort("sent", True, layout, "One for each grant: what it sent, or 0 bytes.")


def _limit(parameters: NicParameters, *, is_input: bool, is_monitor: bool = False) -> StreamPort:
    layout = Layout(
        _connection(parameters),
        Field("rate", codes.RATE_BITS, "wire bytes, in 1/4096 byte a tick"),
        Field("window", codes.WINDOW_BITS, "bytes that may be in flight; all ones is any number"),
    )
    return StreamPort("limit", is_input, layout, "A connection's rate and window from now on.", is_monitor)
