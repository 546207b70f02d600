"""Arrays in, logits out: the networks, their weights, the training loop and the inference engines."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
