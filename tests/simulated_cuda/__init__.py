"""A CUDA device that is simulated on the CPU, so that CI runs the code that a GPU would.

Python code sees `cuda:0` and takes its CUDA branches. The device refuses what CUDA refuses: tensors
of two devices in one operation, a generator of the other device, `.numpy()`, and more memory than
it has. It rounds to TF32 wherever torch's flags allow that, and counts waits and arithmetic.

It shows nothing of real kernels: their speed, workspace and nondeterminism, streams and graphs.
Its generators draw the host's numbers, so with TF32 off it agrees with a CPU up to rounding.
"""

from tests.simulated_cuda.runtime import UNAVAILABLE, simulated_cuda
from tests.simulated_cuda.state import CUDA, Device

__all__ = ["CUDA", "UNAVAILABLE", "Device", "simulated_cuda"]
