"""Defences from the literature, as baselines for Lipschitz training.

To add one, subclass `Defence` from `base.py` in a new file, and register it below.

- `adversarial.py`: adversarial training with PGD.
- `spectral.py`: spectral normalisation.
- `smoothing.py`: randomised smoothing.
- `jaccard.py`: GCN-Jaccard, which drops the edges between dissimilar nodes.
- `svd.py`: GCN-SVD, which uses a low-rank approximation of the graph.
- `rgcn.py`: Robust GCN, whose hidden states are Gaussians.
"""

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
