"""PyTorch forms of the bundled models, as speed baselines. Each module's IMPLS names its forms."""

import torch

# PyTorch Geometric 2.8 scripts a few classes as it is imported, none of them used here; PyTorch 2.16 no longer can.
vars(torch.jit).setdefault("script", lambda definition: definition)
