"""Other defences from the literature, for comparison. To add one, write a file, and give it a line in the table."""

from lipcore.defences.adversarial import AdversarialTraining
from lipcore.defences.jaccard import Jaccard
from lipcore.defences.rgcn import RGCN
from lipcore.defences.smoothing import RandomisedSmoothing
from lipcore.defences.spectral import SpectralNormalisation
from lipcore.defences.svd import LowRank
from lipcore.registry import DEFENCES

DEFENCES.update(
    adversarial=AdversarialTraining(),
    spectral=SpectralNormalisation(),
    smoothing=RandomisedSmoothing(),
    jaccard=Jaccard(),
    svd=LowRank(),
    rgcn=RGCN(),
)
