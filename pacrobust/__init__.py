"""Benchmark adversarially robust training, and see why it overfits.

`__init__.pyi` lists the public names. Each is imported on first use, so that `import pacrobust`
does not import torch.
"""

import importlib.metadata

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = importlib.metadata.version(__name__)
