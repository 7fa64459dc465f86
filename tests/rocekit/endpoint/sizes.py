"""Endpoints other than the default."""

from rocekit_spec.endpoint.parameters import EndpointParameters

NARROW = EndpointParameters(
    width=64,
    connections=16,
    regions=8,
    completion_queues=2,
    address_bits=24,
    work_requests=8,
    window=256,
    pages=32,
    engines=1,
    send_engines=2,
    queue_depth=8,
    receive_bytes=8192,
    send_bytes=8192,
    side_bytes=2048,
    link_mbps=10_000,
    parking_slots=16,
    path_selection=0,
)
WIDE = EndpointParameters(width=512, link_mbps=100_000)
