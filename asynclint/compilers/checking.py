"""From captured kernels to results, for `asynclint run` and the pytest plugin."""

import os
from collections import Counter
from collections.abc import Iterable

from asynclint.checks.finding import Build
from asynclint.compilers.records import CompiledKernel
from asynclint.project.config_resolver import ConfigResolver
from asynclint.project.launches import KnownLaunch
from asynclint.project.plan import Plan
from asynclint.project.reading import normalize
from asynclint.report.places import below


def plan_kernels(kernels: Iterable[CompiledKernel], resolver: ConfigResolver) -> list[Plan]:
    """Plans each kernel's IR and then its assembly, with the settings of the Python file that defines it."""
    plans = []
    numbers: Counter[tuple[str, str]] = Counter()
    for kernel in kernels:
        launch = _launch(kernel)
        source = below(os.getcwd(), kernel.source) or kernel.source
        settings = resolver.settings(source)
        # `--chipset` may name several chips, and this build is for one of them.
        settings = settings._replace(target=settings.target._replace(chipsets=(kernel.chip,)))
        numbers[source, kernel.name] += 1
        # No such file exists. The two forms are joined because their names share this stem.
        stem = os.path.join(source, f"{kernel.name}.{numbers[source, kernel.name]}")
        for path, text in ((f"{stem}.mlir", kernel.ir), (f"{stem}.s", kernel.assembly)):
            plans.append(Plan(path, normalize(text), settings, launch=launch, source=source))
    return plans


def _launch(kernel: CompiledKernel) -> KnownLaunch:
    build = Build(
        kernel.language, kernel.chip, tuple(kernel.constants.items()), tuple(kernel.configuration.items())
    )
    return KnownLaunch(kernel.name, build, kernel.workgroup_size, kernel.dynamic_lds_bytes)
