"""Band selection, and the small network that it rests on."""

from marginsift.bands.choice import choose_bands
from marginsift.bands.classifier import NetworkClassifier
from marginsift.bands.sensitivity import SensitivitySelector
from marginsift.bands.subspaces import SubspaceSelector

__all__ = ["NetworkClassifier", "SensitivitySelector", "SubspaceSelector", "choose_bands"]
