"""The scenario format. Each family of schemes adds its own tables, in ``settings/FAMILY.py``."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from rocekit_sim.scenario.fields import (
    Delay,
    Mtu,
    Node,
    Period,
    Rate,
    Share,
    Size,
    Step,
    Table,
    Time,
)
from rocekit_sim.scenario.settings.congestion import CongestionSettings
from rocekit_sim.scenario.settings.flow import FlowSettings
from rocekit_sim.scenario.settings.infiniband import InfinibandSettings
from rocekit_sim.scenario.settings.topology import Topology
from rocekit_sim.scenario.settings.uet import Queues, UetSettings
from rocekit_sim.scenario.settings.workload import Collective, Workload, named_controls

VERSION = 1


class Damage(Table):
    loss: Share = 0.0
    burst: Annotated[float, Field(ge=1, le=1e6)] = 1.0
    jitter: Delay = 0

    @model_validator(mode="after")
    def _bursts_can_reach_the_loss(self) -> Self:
        if self.burst > 1 and self.burst / (self.burst + 1) < self.loss < 1:
            raise ValueError(f"bursts of {self.burst:g} frames cannot lose {self.loss:g} of all: raise burst")
        return self


class LinkFault(Damage):
    link: Annotated[list[Node], Field(min_length=2, max_length=2)]
    one_way: bool = False
    down: Time | None = None
    up: Time | None = None

    @model_validator(mode="after")
    def _goes_down_first(self) -> Self:
        if self.up is not None and (self.down is None or self.up <= self.down):
            raise ValueError("up must come after down")
        if self.one_way and self.down is not None:
            raise ValueError("a link goes down in both directions: leave out one_way")
        return self


class Faults(Damage):
    where: Literal["last-hop", "every-link"] = "last-hop"
    reroute: Time = 100_000
    links: list[LinkFault] = Field(default=[], fail_fast=True)


class Switch(Table):
    buffer: Size = 9 << 20
    pfc_share: Annotated[float, Field(ge=1 / 1024, le=1)] = 1 / 8
    pfc_hysteresis: Size = 3 << 10
    lossy_share: Annotated[float, Field(ge=1 / 1024, le=1024)] = 1.0
    kmin: Size = 100_000
    kmax: Size = 400_000
    pmax: Share = 0.2
    scale_ecn: bool = True
    scheduling: Literal["round-robin", "strict"] = "round-robin"

    @model_validator(mode="after")
    def _marking_rises(self) -> Self:
        if self.kmin > self.kmax:
            raise ValueError("kmin must not be over kmax")
        return self


class Transport(Table):
    mtu: Mtu = 1024
    framing: Literal["roce", "ns3", "htsim"] = "roce"
    keep_connections: bool = False
    acks_first: bool = True
    ecn_echo: bool = False
    cnp_interval: Time = 4000
    timeout: Period | None = None
    retry_limit: Annotated[int, Field(ge=0, le=7)] | None = None
    tail_probe: bool = True
    nak_repeat: Time = 0
    host_latency: Delay = 0
    nic_latency: Delay | None = None


class Irn(Table):
    threshold: Annotated[int, Field(ge=1, le=1 << 24)] = 1
    cap: Annotated[int, Field(ge=1, le=1 << 23)] | None = None
    timeout_low: Period | None = None
    timeout_high: Period | None = None


class Timely(Table):
    alpha: Share = 0.875
    beta: Share = 0.8
    t_low: Time = 50_000
    t_high: Time = 500_000
    min_rtt: Period = 20_000
    additive: Step = 40_000_000
    hyper: Step = 200_000_000
    min_rate: Rate = 100_000_000


class Hpcc(Table):
    eta: Annotated[float, Field(gt=0, le=1)] = 0.95
    max_stage: Annotated[int, Field(ge=0, le=1 << 31)] = 0
    additive: Step = 16_000_000
    min_rate: Rate = 100_000_000


class Settings(UetSettings, InfinibandSettings, FlowSettings, CongestionSettings):
    """All of a scenario file."""

    version: Literal[1]
    name: str = ""
    seed: Annotated[int, Field(ge=0, lt=1 << 63)] = 1
    recovery: Literal["sack", "irn", "gbn", "uet"] = "sack"
    routing: Literal["ecmp", "spray", "sender"] = "ecmp"
    stop: Period | None = None
    warmup: Time = 0
    routes: list[Annotated[list[Node], Field(min_length=2, fail_fast=True)]] = Field(
        default=[], fail_fast=True
    )
    topology: Annotated[Topology, Field(discriminator="kind")]
    workload: list[Annotated[Workload, Field(discriminator="kind")]] = Field(default=[], fail_fast=True)
    faults: Faults = Faults()
    switch: Switch = Switch()
    transport: Transport = Transport()
    controller: dict[str, int | str] = Field(default={})
    irn: Irn = Irn()
    timely: Timely = Timely()
    hpcc: Hpcc = Hpcc()
    custom: dict[str, bool | int | float | str] = Field(default={})

    def controls(self) -> dict[str, tuple[str | int, ...]]:
        """The congestion controls in use, each with the key that names it."""
        named = named_controls(self.workload)
        own = {name: key for name, key in named.items() if name}
        return own | {self.cc: ("cc",)} if None in named or not own or self.uses_infiniband() else own

    def selects_paths(self) -> bool:
        """Whether SACK-RoCE's path selector is in use. Ultra Ethernet has its own."""
        return self.routing == "sender" and self.recovery == "sack" and not self.uses_infiniband()

    def families(self) -> list[str]:
        """Those in use. Only their schemes and their report sections are loaded."""
        used = {
            "collectives": any(isinstance(workload, Collective) for workload in self.workload),
            "congestion": self.uses_congestion(self.controls()) or self.selects_paths(),
            "flow": self.uses_flow(),
            "infiniband": self.uses_infiniband(),
            "uet": self.routing == "sender" or self.queues != Queues(),
        }
        return [family for family in used if used[family]]
