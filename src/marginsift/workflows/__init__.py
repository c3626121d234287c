"""Each command's job as a plain function on paths. Nothing here prints.

Slow imports (scikit-learn, pandas, matplotlib) wait inside the functions that need them, since
mapping a scene needs none of them.
"""

from marginsift.workflows.assessing import Assessment, assess
from marginsift.workflows.buildings import BuildingResult, buildings
from marginsift.workflows.comparing import Comparison, compare
from marginsift.workflows.describing import Info, info
from marginsift.workflows.exporting import Export, export
from marginsift.workflows.indian_pines import demo
from marginsift.workflows.jobs import classify, predict, train
from marginsift.workflows.ranking_bands import BandRanking, bands
from marginsift.workflows.result import Result
from marginsift.workflows.sampling import Sample, sample
from marginsift.workflows.selecting import select
from marginsift.workflows.sizing import Curve, curve

__all__ = [
    "Assessment",
    "BandRanking",
    "BuildingResult",
    "Comparison",
    "Curve",
    "Export",
    "Info",
    "Result",
    "Sample",
    "assess",
    "bands",
    "buildings",
    "classify",
    "compare",
    "curve",
    "demo",
    "export",
    "info",
    "predict",
    "sample",
    "select",
    "train",
]
