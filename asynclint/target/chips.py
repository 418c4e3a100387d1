"""The chipset table. `docs/model.md` lists the source of each column."""

from typing import Literal, NamedTuple

Feature = Literal[
    "wave-dma",  # one LDS base per wave, counted in vmcnt
    "lane-dma",  # one LDS address per lane, counted in asynccnt
    "lane-store",  # the same, out of LDS
    "tensor-dma",
    "marks",
    "packed-waitcnt",
    "split-waitcnt",
    "split-barrier",
    "cells",  # barriers that live in LDS, named barriers and clusters
]


class Chip(NamedTuple):
    name: str
    wave_size: int
    lds_bytes: int
    features: frozenset[Feature]
    wave_dma_widths: tuple[int, ...] = ()
    offset_bits: int = 13  # of the signed immediate on a pointer transfer
    waitcnt_layout: int = 9  # the generation whose `s_waitcnt` fields it has
    stores_in_vmcnt: bool = True
    barrier_drains: bool = False  # the backend waits for everything before each `s_barrier`
    fence_drains_vmcnt: bool = False  # a workgroup fence on global memory waits for vmcnt 0


_DMA: frozenset[Feature] = frozenset({"wave-dma", "marks", "packed-waitcnt"})
_GFX12: frozenset[Feature] = frozenset({"split-waitcnt", "split-barrier"})
_gfx9 = Chip("", 64, 65536, _DMA, (1, 2, 4))
_gfx10 = Chip("", 32, 65536, _DMA, (1, 2, 4), 12, 10, stores_in_vmcnt=False, fence_drains_vmcnt=True)
_gfx11 = Chip("", 32, 65536, frozenset({"packed-waitcnt"}), waitcnt_layout=11, stores_in_vmcnt=False)
_gfx12 = Chip("", 32, 65536, _GFX12, offset_bits=24)
_gfx1250 = Chip(
    "", 32, 327680, _GFX12 | {"lane-dma", "lane-store", "tensor-dma", "marks", "cells"}, offset_bits=24
)

_ROWS = (
    ("gfx900 gfx902 gfx904 gfx906 gfx908 gfx909 gfx90c", _gfx9._replace(barrier_drains=True)),
    ("gfx90a gfx940 gfx941 gfx942", _gfx9),
    ("gfx950", _gfx9._replace(lds_bytes=163840, wave_dma_widths=(1, 2, 4, 12, 16))),
    ("gfx1010 gfx1011 gfx1012 gfx1013 gfx1030 gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036", _gfx10),
    ("gfx1100 gfx1101 gfx1102 gfx1103 gfx1150 gfx1151 gfx1152 gfx1153 gfx1154", _gfx11),
    ("gfx1170 gfx1171 gfx1172", _gfx11),
    ("gfx1200 gfx1201", _gfx12),
    ("gfx1250 gfx1251", _gfx1250),
    ("gfx1310", _gfx12._replace(features=_GFX12 | {"lane-dma"})),
)
CHIPS = {name: row._replace(name=name) for names, row in _ROWS for name in names.split()}

_ALIASES = {
    "gfx908": "cdna1 mi100",
    "gfx90a": "cdna2 mi210 mi250 mi250x",
    "gfx942": "cdna3 mi300a mi300x mi308x mi325x",
    "gfx950": "cdna4 mi350x mi355x",
    "gfx1010": "rdna1",
    "gfx1030": "rdna2",
    "gfx1100": "rdna3 rx7900xtx rx7900xt w7900 w7800",
    "gfx1101": "rx7800xt rx7700xt v710 w7700",
    "gfx1200": "rdna4",
    "gfx1201": "rx9070xt rx9070",
}
# Code for a generic target runs on a whole family, so it has what the least of its chips has.
_GENERIC = {
    "gfx9-generic": "gfx900",
    "gfx9-4-generic": "gfx942",
    "gfx10-1-generic": "gfx1010",
    "gfx10-3-generic": "gfx1030",
    "gfx11-generic": "gfx1100",
    "gfx11-7-generic": "gfx1170",
    "gfx12-generic": "gfx1200",
    "gfx12-5-generic": "gfx1250",
    "gfx13-generic": "gfx1310",
}
_BY_NAME = CHIPS | {alias: CHIPS[name] for name, aliases in _ALIASES.items() for alias in aliases.split()}
_BY_NAME |= {name: CHIPS[least]._replace(name=name) for name, least in _GENERIC.items()}


def find_chip(name: str) -> Chip | None:
    """The chip for a name, a product alias, a generic target, or a name with a suffix such as `:xnack-`."""
    name = name.lower().partition(":")[0]
    return _BY_NAME.get(name) or _BY_NAME.get(name.partition("-")[0])
