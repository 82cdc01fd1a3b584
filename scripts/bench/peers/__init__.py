"""PyTorch forms of the bundled models, as speed baselines. Each module's IMPLS names its forms."""
