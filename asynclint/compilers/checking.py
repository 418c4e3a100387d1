"""From captured kernels to results, for `asynclint run` and the pytest plugin."""

import os
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from asynclint.checks.finding import Build
from asynclint.compilers.records import CompiledKernel
from asynclint.frontends import foreign_language
from asynclint.project.config_resolver import ConfigResolver
from asynclint.project.launches import KnownLaunch
from asynclint.project.plan import Plan
from asynclint.project.reading import normalize
from asynclint.report.places import below


class PlannedKernels(NamedTuple):
    plans: list[Plan]  # for each kernel, its IR and then its assembly
    unlaunchable: int  # the builds that are left out, since they need more than the chip has


def plan_kernels(kernels: Iterable[CompiledKernel], resolver: ConfigResolver) -> PlannedKernels:
    """Each kernel gets the settings of the Python file that defines it."""
    plans, unlaunchable = [], 0
    numbers: Counter[tuple[str, str]] = Counter()
    for kernel in kernels:
        launch = _launch(kernel)
        if not launch.is_possible:
            unlaunchable += 1
            continue
        source = below(os.getcwd(), kernel.source) or kernel.source
        settings = launch.apply_to(resolver.settings(source))
        # `--chipset` may name several chips, and this build is for one of them.
        settings = settings._replace(target=settings.target._replace(chipsets=(kernel.chip,)))
        numbers[source, kernel.name] += 1
        # No such file exists. The two forms are joined because their names share this stem.
        stem = os.path.join(source, f"{kernel.name}.{numbers[source, kernel.name]}")
        for path, text in ((f"{stem}.mlir", kernel.ir), (f"{stem}.s", kernel.assembly)):
            if not foreign_language(text):
                plans.append(Plan(path, normalize(text), settings, build=launch.build, source=source))
    return PlannedKernels(plans, unlaunchable)


def _launch(kernel: CompiledKernel) -> KnownLaunch:
    build = Build(
        kernel.language, kernel.chip, tuple(kernel.constants.items()), tuple(kernel.configuration.items())
    )
    return KnownLaunch(build, kernel.workgroup_size, kernel.dynamic_lds_bytes)
