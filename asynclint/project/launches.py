"""What a compiler knows of a kernel beside its text: how it was built, and how it is launched."""

import json
import os
from math import prod
from typing import NamedTuple

from asynclint.checks.finding import Build
from asynclint.project.errors import UsageError
from asynclint.project.reading import read_text
from asynclint.project.settings import Settings
from asynclint.target.chips import find_chip
from asynclint.target.options import MAX_THREADS, WorkgroupSize

TRITON_OPTIONS = ("num_warps", "num_stages", "num_ctas", "waves_per_eu", "schedule_hint")
_TRITON_FORMS = (".llir", ".amdgcn")


class KnownLaunch(NamedTuple):
    kernel: str  # its name
    build: Build
    workgroup_size: WorkgroupSize | None
    dynamic_lds_bytes: int | None

    @property
    def is_possible(self) -> bool:
        """False if the launch asks for more than the chip has. An autotuner passes over such a build."""
        chip = find_chip(self.build.chip)
        fits = chip is None or (self.dynamic_lds_bytes or 0) <= chip.lds_bytes
        return fits and prod(self.workgroup_size or ()) <= MAX_THREADS

    def apply_to(self, settings: Settings) -> Settings:
        """Flags still win."""
        target = settings.target._replace(
            workgroup_size=settings.target.workgroup_size or self.workgroup_size,
            fallback_chipsets=(self.build.chip,),
            dynamic_lds_bytes=self.dynamic_lds_bytes,
        )
        return settings._replace(target=target)


def triton_cache_launch(path: str) -> KnownLaunch | None:
    """The launch of a file in Triton's cache, from the metadata beside it. None for any other file."""
    stem, suffix = os.path.splitext(path)
    if suffix not in _TRITON_FORMS or not os.path.isfile(f"{stem}.json"):
        return None
    try:
        metadata = json.loads(read_text(f"{stem}.json", any_language=True))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not checked, since {stem}.json is not JSON: {error}") from None
    match metadata:
        case {
            "target": {"backend": "hip", "arch": str(chip)},
            "name": str(kernel),
            "num_warps": int(warps),
            "warp_size": int(lanes),
            "shared": int(lds_bytes),
        } if warps > 0 and lanes > 0 and lds_bytes >= 0:
            language = "Gluon" if os.path.isfile(f"{stem}.glir") else "tl"
            options = ((name, metadata.get(name)) for name in TRITON_OPTIONS)
            configuration = tuple((name, value) for name, value in options if isinstance(value, int | str))
            build = Build(language, chip, (), configuration)
            return KnownLaunch(kernel, build, (warps * lanes, 1, 1), lds_bytes)
    return None
