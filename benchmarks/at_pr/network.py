"""A plugin with a network small enough for AT-PR's hundreds of passes a step on a CPU."""

from torch import nn

import pacrobust as pr


class PatchCnn(pr.Model):
    """Three convolutions with batch norm, the first on 4×4 patches, and a linear layer."""

    def build(self, spec: pr.Spec) -> nn.Module:
        return nn.Sequential(
            # This is a convolution of stride 4, with a far faster input gradient on a CPU.
            nn.PixelUnshuffle(4),
            *_block(16 * spec.channels, 32, size=1, stride=1),
            *_block(32, 32, size=3, stride=1),
            *_block(32, 64, size=3, stride=2),
            nn.Flatten(),
            nn.Linear(spec.height * spec.width, spec.classes),
        )


def _block(inputs: int, outputs: int, size: int, stride: int) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


@pr.hookimpl
def pacrobust_models() -> list[pr.Entry]:
    """Offer the network."""
    return [pr.Entry("patch-cnn", PatchCnn, "A small convolutional network")]
