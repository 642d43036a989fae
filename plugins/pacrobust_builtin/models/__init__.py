"""The built-in models."""

from pacrobust import Entry, hookimpl

_MODELS = (
    ("cnn", "cnn:Cnn", "Plain convolutional ReLU network of any size"),
    ("cnn7", "cnn7:Cnn7", "CTBench's 7-layer CNN for certified training, 17M parameters"),
    ("dm-wrn", "dm_wrn:DmWrn", "The WideResNet of DM-Improves-AT and of Gowal et al."),
    ("mlp", "mlp:Mlp", "Fully connected ReLU network"),
    ("preact-resnet", "preact_resnet:PreActResNet", "Pre-activation ResNet of any size"),
    ("preact-resnet18", "preact_resnet18:PreActResNet18", "PreActResNet-18, 11M parameters"),
    ("resnet18", "resnet18:ResNet18", "ResNet-18 for small images, 11M parameters"),
    ("resnet34", "resnet34:ResNet34", "ResNet-34 for small images, 21M parameters"),
    ("timm", "timm_model:TimmModel", "Any timm architecture, pretrained or not"),
    ("vit-tiny", "vit_tiny:VitTiny", "Vision transformer with 4×4 patches, 5M parameters"),
    ("wide-resnet50-2", "wide_resnet50_2:WideResNet50", "Wide ResNet-50-2, 67M parameters"),
    ("wrn", "wrn:Wrn", "WideResNet of any depth and width"),
    ("wrn-34-10", "wrn_34_10:Wrn3410", "WideResNet-34-10, 46M parameters"),
)


@hookimpl
def pacrobust_models() -> list[Entry]:
    """Offer each by its import path, so that listing imports none of them."""
    return [Entry(name, f"{__name__}.{path}", summary) for name, path, summary in _MODELS]
