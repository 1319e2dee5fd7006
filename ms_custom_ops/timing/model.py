"""The timing model's constants. Change one only on the vendor's evidence.

"Add", "copy" and "Matmul" are the measurements in validation.py, made on an Atlas A2 with 48 vector cores at 1850 MHz.
"Fitted" constants are rounded from a least-squares fit to the operators that docs/figures/timing-cases.csv marks so.
Their times are cann-bench's, from a 910B2. After any change to the model, that table has to be made again.
The .ini files are CANN's data/platform_config.
"""

from dataclasses import astuple, dataclass, replace


@dataclass(frozen=True)
class Soc:
    name: str
    vector_cores: int
    megahertz: int
    ub_bytes: int
    l2_mebibytes: int

    def microseconds(self, cycles: float) -> float:
        return cycles / self.megahertz


@dataclass(frozen=True)
class Model:
    """Times are in cycles, and rates in bytes per cycle. The C++ struct has the same order."""

    launch: float = 850  # Add on one core: the task outlasts the core by 0.46 us
    launch_per_core: float = 81  # Add with L2 bypass: by 2.53 us on 48 cores; so each starts this much later
    issue: float = 6.5  # Add on one core: 26 scalar cycles for a tile's four instructions
    scalar_access: float = 11.3  # scalar Add: 34 cycles for two reads and a write
    scalar_miss: float = 400  # fitted: for a line that the scalar unit's data cache lacks
    scalar_wait: float = 115  # fitted: each time that the scalar unit takes a result from the vector pipe
    queue_call: float = 22  # a guess: AllocTensor and its like use the queue as two scalar accesses would
    first_fetch: float = 3.8  # fitted, times the cores: for a call that is reached for the first time
    tiling_read: float = 125  # fitted, times the cores: for GET_TILING_DATA
    vector_start: float = 22  # Add on one core: 86 cycles for 32 repeats, each slowed to two by a conflict
    shortest_copy: float = 20.6  # copy in single rows of 128 bytes: MTE2 time for each
    read_latency: float = 189  # Add on one core: 701 MTE2 cycles for 16 KiB, less 512 at core_memory_rate
    write_latency: float = 167  # Add on one core: 295 MTE3 cycles for 8 KiB, less 128 at core_write_rate
    ragged_write: float = 100  # SwiGlu on rows of 200 bytes: for each row that ends inside a 32-byte block
    core_memory_rate: float = 32  # .ini: ddr_rate
    core_l2_rate: float = 110  # .ini: l2_read_rate
    core_write_rate: float = 64  # .ini: ub_to_ddr_rate
    cube_row: float = (
        2.0  # Matmul on one cube in blocks of 128 x 256: the rest of its time, for each row into L1
    )
    # Of L2, for results. Add with L2 bypass keeps its 128 MiB there, and any more makes SwiGlu too quick.
    l2_share: float = 2 / 3

    # Shared by the whole chip, and given here for each of its vector cores.
    memory_rate: float = 16.0  # copy in large tiles: 1.42 TB/s
    mixed_rate: float = 24.5  # Add with L2 bypass: 2.18 TB/s of reads from memory and writes to L2 together
    l2_rate: float = 58.6  # the vendor's peak, 5.2 TB/s

    def on(self, soc: Soc) -> "Model":
        """With the shared rates of a whole chip. Every .ini has the same rates for each core and cycle."""
        shared = {
            name: getattr(self, name) * soc.vector_cores for name in ("memory_rate", "mixed_rate", "l2_rate")
        }
        return replace(self, **shared)

    def values(self) -> tuple[float, ...]:
        return astuple(self)


def bound_us(soc: Soc, read_bytes: int, written_bytes: int) -> float:
    """The time to move these bytes at the model's bandwidth, with no launch and no latency."""
    chip = Model().on(soc)
    total = read_bytes + written_bytes
    through_memory = max(read_bytes, total - chip.l2_share * (soc.l2_mebibytes << 20))
    return soc.microseconds(max(through_memory / chip.memory_rate, total / chip.mixed_rate))
