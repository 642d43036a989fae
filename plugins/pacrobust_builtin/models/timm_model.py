"""Any architecture that timm registers."""

import difflib
import statistics
from collections import OrderedDict
from typing import Any

import attrs
from torch import nn

import pacrobust as pr
from pacrobust_builtin.models.initialisation import reset_zeroed_layers


@attrs.frozen(kw_only=True)
class TimmModel(pr.Model):
    """A timm model, with its first layer and its head fitted to the data."""

    architecture: str = pr.option(doc='A name from timm.list_models(), such as "resnet18.a1_in1k".')
    pretrained: bool = pr.option(False, "Download pretrained weights, and use their normalisation.")
    resize: int | None = pr.option(
        None,
        "Resize images to this side length inside the network. Attacks see the original size.",
        at_least=1,
        at_most=10**5,
    )

    def build(self, spec: pr.Spec) -> nn.Module:
        size = (self.resize, self.resize) if self.resize else (spec.height, spec.width)
        arguments: dict[str, Any] = {"in_chans": spec.channels, "num_classes": spec.classes}
        if getattr(self._card(), "fixed_input_size", False):
            arguments["img_size"] = size
        network = self._create(arguments)
        if not self.pretrained:
            reset_zeroed_layers(network)
        if self.resize is None:
            return network
        return nn.Sequential(
            OrderedDict(resize=nn.Upsample(size, mode="bilinear"), network=network)
        )

    def normalization(self, spec: pr.Spec) -> pr.Normalization | None:
        if not self.pretrained:
            return None
        card = self._card()
        if len(card.mean) == spec.channels:
            return pr.Normalization(card.mean, card.std)
        # timm merges the first layer's colour filters, so their statistics are merged too.
        return pr.Normalization((statistics.mean(card.mean),), (statistics.mean(card.std),))

    @property
    def _name(self) -> str:
        return self.architecture.removeprefix("timm/")

    def _card(self) -> Any:
        """Return timm's description of the weights, which a few architectures lack."""
        import timm

        if not timm.is_model(self._name):
            near = difflib.get_close_matches(self._name, timm.list_models(), n=1)
            guess = f"Did you mean '{near[0]}'? " if near else ""
            raise pr.InputError(
                f"timm has no architecture '{self._name}'. {guess}timm.list_models() has the names."
            )
        known = timm.list_pretrained(f"{self._name.partition('.')[0]}.*")
        choices = f"It has: {', '.join(known)}." if known else "Set pretrained = false."
        try:
            card = timm.models.get_pretrained_cfg(self._name)
        except RuntimeError as error:
            raise pr.InputError(f"timm has no weights '{self._name}'. {choices}") from error
        if self.pretrained and (card is None or not card.has_weights):
            raise pr.InputError(f"timm has no weights '{self._name}'. {choices}")
        return card

    def _create(self, arguments: dict[str, Any]) -> nn.Module:
        import timm

        try:
            network: nn.Module = timm.create_model(self._name, self.pretrained, **arguments)
        except OSError as error:  # the hub's errors, offline or not, are all of this kind
            raise pr.InputError(
                f"The weights of '{self._name}' could not be fetched: {error}\n"
                "Build the model once on a machine with internet, then copy the Hugging Face "
                "cache (HF_HOME) here."
            ) from error
        return network
