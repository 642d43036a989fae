"""The network that a run's first step meets: from its seed, or from `start.weights`."""

from pacrobust.config.describe import to_table, to_toml
from pacrobust.config.settings import RunConfig, StartSettings
from pacrobust.config.structure import at_key
from pacrobust.core.initialising import initialised
from pacrobust.core.network import Network, build_network
from pacrobust.core.splits import Splits
from pacrobust.core.streams import Streams
from pacrobust.errors import InputError
from pacrobust.loading.keys import match
from pacrobust.loading.normalization import stated_normalization
from pacrobust.loading.state_dicts import WeightsFile, read_weights


def initial_network(config: RunConfig, splits: Splits, streams: Streams, precision: str) -> Network:
    """Return a run's network before any step, with its layers frozen."""
    model, spec, normalization = config.model, splits.spec, splits.data.normalization
    network = build_network(model, spec, normalization, streams, precision)
    if config.start.weights:
        with at_key("start.weights"):
            file = _read(config.start)
            matched = match(file.tensors, network.module, model.translate_keys, file.normalization)
            _check_same_model(file, config)
            normalization = stated_normalization(
                config.start.normalization,
                matched.normalization or model.normalization(spec),
                normalization,
                spec.channels,
                option="start.normalization",
            )
        network.module.load_state_dict(matched.weights)
        network = network.normalized_by(normalization, spec)
    network.freeze(config.train.freeze)
    if config.start.weights:
        return network
    return initialised(network, model, spec, config.method, streams)


def _read(start: StartSettings) -> WeightsFile:
    assert start.weights
    if start.weights.is_dir():
        raise InputError(
            f"{start.weights} is a folder. Name a file, such as best.safetensors in a run's folder."
        )
    files = read_weights(start.weights, start.key, option="start.key")
    if len(files) > 1:
        raise InputError(
            f"{start.weights} holds several sets of weights: {', '.join(files)}. "
            "Choose with start.key."
        )
    return next(iter(files.values()))


def _check_same_model(file: WeightsFile, config: RunConfig) -> None:
    """Some options change the function and leave no trace in the weights."""
    saved, asked = file.model or {}, to_table(config.model)
    for key in config.model.hidden_options if saved.get("name") == asked["name"] else ():
        if key in saved and saved[key] != asked.get(key):
            raise InputError(
                f"The weights were trained with model.{key} = {to_toml(saved[key])}, and are "
                "another function without it. Set it."
            )
