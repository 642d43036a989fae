import pytest
import safetensors.torch
import timm
import torch

import pacrobust as pr

COLOUR = pr.Spec(channels=3, height=32, width=32, classes=5)
GREY = pr.Spec(channels=1, height=32, width=48, classes=5)


def create(architecture="timm/resnet18.a1_in1k", **options):
    return pr.registry.create("model", "timm", architecture=architecture, **options)


def test_only_pretrained_weights_bring_a_normalisation():
    imagenet = pr.Normalization((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    assert create().normalization(COLOUR) is None
    assert create(pretrained=True).normalization(COLOUR) == imagenet
    grey = create(pretrained=True).normalization(GREY)
    assert grey.mean + grey.std == pytest.approx((0.449, 0.226))


@pytest.mark.parametrize(("resize", "patches"), [(None, 2 * 3), (64, 4 * 4)])
def test_an_architecture_of_fixed_size_is_fitted_to_the_images(resize, patches):
    network = create("vit_tiny_patch16_224", resize=resize).build(GREY)
    assert network(torch.rand(2, 1, 32, 48)).shape == (2, 5)
    (positions,) = [p for name, p in network.named_parameters() if name.endswith("pos_embed")]
    assert positions.shape[1] == patches + 1


def test_a_failed_download_says_how_to_work_offline(monkeypatch):
    def offline(*args, **kwargs):
        raise ConnectionError("no route")

    monkeypatch.setattr(timm, "create_model", offline)
    with pytest.raises(pr.InputError, match=r"(?s)no route.*HF_HOME"):
        create(pretrained=True).build(COLOUR)


def test_pretrained_weights_are_the_hubs_under_a_new_head():
    import huggingface_hub

    try:
        path = huggingface_hub.hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    except OSError as error:
        pytest.skip(f"the Hugging Face hub is unreachable: {error}")
    ours = create(pretrained=True).build(COLOUR).state_dict()
    assert ours["fc.weight"].shape == (5, 512)
    for key, weight in safetensors.torch.load_file(path).items():
        assert key.startswith("fc.") or torch.equal(ours[key], weight)
