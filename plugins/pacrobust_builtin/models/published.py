"""The key names under which the field's ResNets are published, in terms of ours."""

import re
from collections.abc import Sequence

import pacrobust as pr

_BLOCK_PARTS = {
    "bn1": "norm1",
    "bn2": "norm2",
    "shortcut.0": "downsample.conv",
    "convShortcut": "downsample.conv",
    "batchnorm_0": "norm1",
    "batchnorm_1": "norm2",
    "conv_0": "conv1",
    "conv_1": "conv2",
    "shortcut": "downsample.conv",
}


def preact_resnet_keys(keys: Sequence[str], *, final_norm: bool) -> dict[str, str | None]:
    """Translate the PreActResNets of Rice et al., AWP, Wong et al. and RobustBench."""
    if "linear.weight" not in keys or "bn1.weight" in keys:
        return {}
    if final_norm and "bn.weight" not in keys:
        raise pr.InputError(
            "These weights have no final batch norm. For RobustBench's PreActResNet18, "
            "add --set model.final_norm=false --set model.shortcut=raw. If the 1×1 "
            "shortcuts read the block's first BN-ReLU, use model.shortcut=activated."
        )
    if not final_norm and "bn.weight" in keys:
        raise pr.InputError("These weights have a final batch norm. Set model.final_norm=true.")
    ends = {"conv1": "stem.conv", "bn": "norm", "linear": "head.fc"}
    return {key: _translated(key, r"layer(\d+)\.(\d+)\.(.+)", ends) for key in keys}


def wrn_keys(keys: Sequence[str]) -> dict[str, str | None]:
    """Translate the WideResNets of TRADES, Rice et al. and RobustBench."""
    if "init_conv.weight" in keys:
        raise pr.InputError("These weights are of DeepMind's WideResNet. Use --model dm-wrn.")
    ends = {"conv1": "stem.conv", "bn1": "norm", "fc": "head.fc"}
    block = r"block(\d+)\.layer\.(\d+)\.(.+)"
    return {
        key: None if key.startswith("sub_block1.") else _translated(key, block, ends)
        for key in keys
    }


def dm_wrn_keys(keys: Sequence[str]) -> dict[str, str | None]:
    """Translate the WideResNets of DM-Improves-AT, and RobustBench's `DMWideResNet`."""
    ends = {"init_conv": "stem.conv", "batchnorm": "norm", "logits": "head.fc"}
    names = {key: _translated(key, r"layer\.(\d+)\.block\.(\d+)\.(.+)", ends, 0) for key in keys}
    strided = r"^(stages\.[12]\.blocks\.0\.conv1)\.weight"
    return {k: k if k == n else re.sub(strided, r"\1.conv.weight", n) for k, n in names.items()}


def resnet_keys(keys: Sequence[str]) -> dict[str, str | None]:
    """Translate RobustBench's post-activation ResNets."""
    return {
        key: re.sub(r"^linear\.", "fc.", key.replace(".shortcut.", ".downsample.")) for key in keys
    }


def _translated(key: str, block: str, ends: dict[str, str], first_stage: int = 1) -> str:
    layer, _, tensor = key.rpartition(".")
    if match := re.fullmatch(block, layer):
        stage, position, part = match.groups()
        stage, part = int(stage) - first_stage, _BLOCK_PARTS.get(part, part)
        return f"stages.{stage}.blocks.{position}.{part}.{tensor}"
    return f"{ends[layer]}.{tensor}" if layer in ends else key
