"""This is what a job asks Slurm for. It imports nothing, so that --help can use it."""

from dataclasses import dataclass, field

_WAYS_TO_ASK_FOR_GPUS = ("gpus-per-task", "gpus-per-node", "gpus")


@dataclass(frozen=True)
class Resources:
    """A job asks Slurm for these. ``sbatch`` holds any further options."""

    nodes: int = 1
    gpus_per_node: int = 1
    processes: int | None = None  # on each node
    cpus_per_task: int = 8
    minutes: int = 1440
    sbatch: dict[str, object] = field(default_factory=dict)

    @property
    def tasks_per_node(self) -> int:
        """Each node runs this many ranks: by default, one for each GPU."""
        return self.processes or max(1, self.gpus_per_node)

    @property
    def gpu_options(self) -> dict[str, int]:
        """These ask for GPUs by the node, unless the further options ask in another way."""
        is_asked = any(key.replace("_", "-") in _WAYS_TO_ASK_FOR_GPUS for key in self.sbatch)
        is_asked |= "gpu" in str(self.sbatch.get("gres"))
        return {"gpus_per_node": self.gpus_per_node} if self.gpus_per_node and not is_asked else {}
