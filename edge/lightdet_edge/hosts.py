"""What an artifact is tied to."""

import platform

from pydantic import BaseModel

from lightdet_edge.cuda import gpu_name
from lightdet_edge.extras import import_extra
from lightdet_edge.runtimes import RUNTIMES


class Host(BaseModel):
    runtime_version: str
    platform: str
    gpu: str | None

    @classmethod
    def here(cls, runtime: str) -> "Host":
        return cls(
            runtime_version=import_extra(RUNTIMES[runtime].package).__version__,
            platform=f"{platform.system()}-{platform.machine()}".lower(),
            gpu=gpu_name() if RUNTIMES[runtime].needs_engine else None,
        )

    def loads(self, built_on: "Host | None") -> bool:
        """Whether an engine from there is for this very runtime. One built with no GPU, by RTX, suits any."""
        return built_on in (self, self.model_copy(update={"gpu": None}))
