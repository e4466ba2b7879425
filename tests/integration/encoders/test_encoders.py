import json
import os
import re
import shutil
import subprocess
import sys

import diffusers
import loopback
import numpy as np
import pytest
import standins
import torch
from safetensors.torch import load_file, save_file
from torchvision.models import GoogLeNet_Weights, googlenet

from windowshop.models.encoders.diffusion import ImageGenerator
from windowshop.models.encoders.image import ImageEncoder
from windowshop.models.encoders.moments import unit_length
from windowshop.models.encoders.text import TextEncoder
from windowshop.models.encoders.weights import locate
from windowshop.models.errors import ModelError
from windowshop.pipelines.config.features import PRESETS, Features

TEXTS = ["red wool jumper", "a knitted sweater in scarlet", "cast iron frying pan", "very long " * 400]
PHOTOS = [lambda seed=seed: standins.photo(seed) for seed in range(10)]


def assert_same_direction(first, second):
    """Within the rounding of reduced precision."""
    assert ((unit_length(first) * unit_length(second)).sum(1) > 0.999).all()


def test_minilm_knows_synonyms_and_a_vector_is_the_same_alone_as_in_a_batch(tmp_path):
    encoder = TextEncoder(locate(PRESETS["light"]["text"], tmp_path), max_tokens=128)
    vectors = encoder.encode(TEXTS)
    assert_same_direction(vectors, np.concatenate([encoder.encode([text]) for text in TEXTS]))
    cosines = unit_length(vectors) @ unit_length(vectors)[0]
    assert vectors.shape == (4, 384) and cosines[1] > cosines[2] + 0.2


def test_resnet_agrees_with_timm_and_a_vector_is_the_same_alone_as_in_a_batch(tmp_path):
    import timm

    encoder = ImageEncoder(locate(PRESETS["light"]["image"], tmp_path))
    vectors, labels = encoder.encode(PHOTOS, labels=2)
    assert_same_direction(vectors, np.concatenate([encoder.encode([photo], 2)[0] for photo in PHOTOS]))
    assert all(len(names) == 2 and not names[0].startswith("LABEL") for names in labels)

    reference = timm.create_model(f"hf-hub:{PRESETS['light']['image']}", pretrained=True, num_classes=0).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(reference))
    assert_same_direction(vectors[:1], reference(prepare(PHOTOS[0]())[None]).detach().numpy())


@pytest.mark.parametrize("name", ["googlenet", "googlenet/googlenet-1378be20.pth"])
def test_googlenet_gives_the_input_of_fc_and_the_top_labels(weights, name, monkeypatch):
    # Random weights amplify rounding, so this compares in full precision.
    monkeypatch.setattr("windowshop.models.encoders.image.fast_dtype", lambda device: torch.float32)
    vectors, labels = ImageEncoder(locate(name, weights)).encode(PHOTOS[:2], labels=2)

    official = GoogLeNet_Weights.IMAGENET1K_V1
    reference = googlenet(aux_logits=True, transform_input=True, init_weights=False).eval()
    reference.load_state_dict(torch.load(weights / "googlenet/googlenet-1378be20.pth"))
    head = reference.fc
    reference.fc = torch.nn.Identity()
    expected = reference(official.transforms()(PHOTOS[0]())[None]).detach()
    assert vectors.shape == (2, 1024) and np.abs(vectors[0] - vectors[1]).max() > 1e-3
    assert_same_direction(vectors[:1], expected.numpy())
    assert labels[0] == [official.meta["categories"][index] for index in head(expected)[0].topk(2).indices]


def test_googlenet_in_bfloat16_stays_near_float32(weights, monkeypatch):
    def encoded(dtype):
        monkeypatch.setattr("windowshop.models.encoders.image.fast_dtype", lambda device: dtype)
        return ImageEncoder(locate("googlenet", weights)).encode(PHOTOS[:2], 1)[0]

    assert_same_direction(encoded(torch.float32), encoded(torch.bfloat16))


def test_any_other_classifier_is_prepared_by_its_own_processor(tmp_path):
    import transformers

    config = transformers.ViTConfig(hidden_size=16, num_hidden_layers=1, num_attention_heads=2, image_size=32)
    network = transformers.ViTForImageClassification(config).eval()
    processor = transformers.ViTImageProcessor(size={"height": 32, "width": 32})
    for part in network, processor:
        part.save_pretrained(tmp_path / "vit")
    vectors, _ = ImageEncoder(locate("vit", tmp_path)).encode(PHOTOS, 1)
    expected = network.vit(**processor([photo() for photo in PHOTOS], return_tensors="pt")).last_hidden_state[:, 0]
    assert_same_direction(vectors, expected.detach().numpy())


def test_padding_gives_the_vectors_of_the_tokenizers_own(weights):
    encoder = TextEncoder(locate("bert", weights), 128)
    batch = encoder.tokenizer(TEXTS, padding=True, truncation=True, max_length=128, return_tensors="pt")
    states = encoder.model(**batch.to(encoder.device)).last_hidden_state.detach().float().cpu()
    expected = [rows[:length].mean(0) for rows, length in zip(states, batch["attention_mask"].sum(1), strict=True)]
    assert_same_direction(encoder.encode(TEXTS), np.stack(expected))
    pooled = encoder.model(**batch).pooler_output.detach().float().cpu().numpy()
    assert_same_direction(TextEncoder(locate("bert", weights), 128, pooler=True).encode(TEXTS), pooled)


@pytest.mark.parametrize("kind", ["text", "image", "generator"])
def test_batches_shrink_when_memory_runs_out_and_the_results_stay(weights, kind):
    texts = [f"{word} boot" for word in ("red", "tan", "grey", "black", "white")]
    if kind == "text":
        encoder = TextEncoder(locate("bert", weights), 128)
        layer = encoder.model.encoder
    elif kind == "image":
        encoder = ImageEncoder(locate("googlenet", weights))
        layer = encoder.head
    else:
        encoder = ImageGenerator(locate("sd-turbo", weights), steps=1, guidance=0, size=32)
        encoder.passes.budget = 8
        layer = encoder.pipeline.unet
    run = {
        "text": lambda: encoder.encode(texts),
        "image": lambda: encoder.encode(PHOTOS[:5], 1)[0],
        "generator": lambda: np.stack([np.ravel(image) / 255 for image in encoder.generate(texts)]),
    }[kind]
    expected = run()
    sizes = []
    room = 2

    def allocate(_, inputs):
        sizes.append(len(inputs[0]))
        if sizes[-1] > room:
            raise torch.OutOfMemoryError

    layer.register_forward_pre_hook(allocate)
    assert np.abs(run() - expected).mean() < np.abs(expected[0] - expected[1]).mean() / 4
    assert sizes == [5, 2, 2, 1]
    room = 0
    with pytest.raises(ModelError, match="ran out of GPU memory on a batch of 1"):
        run()
    assert sizes[4:] == [2, 1]


def test_a_pseudo_image_depends_on_its_text_alone(weights):
    generator = ImageGenerator(locate("sd-turbo", weights), steps=1, guidance=0, size=32)
    generator.passes.budget = 3
    together = [np.asarray(image, dtype=float) for image in generator.generate(TEXTS)]
    alone = np.asarray(generator.generate(TEXTS[1:2])[0], dtype=float)
    assert alone.shape == (32, 32, 3)
    assert np.abs(alone - together[1]).mean() < 2 < np.abs(alone - together[0]).mean()


def test_a_folder_with_only_half_precision_files_gives_the_same_pictures(weights, tmp_path):
    whole = ImageGenerator(locate("sd-turbo", weights), steps=1, guidance=0, size=32)
    whole.pipeline.save_pretrained(tmp_path / "sd", variant="fp16")
    half = ImageGenerator(locate("sd", tmp_path), steps=1, guidance=0, size=32)
    assert half.generate(TEXTS[:1]) == whole.generate(TEXTS[:1])


def test_a_pipeline_with_three_dimensional_convolutions_loads(weights, monkeypatch):
    pipeline = diffusers.DiffusionPipeline.from_pretrained(weights / "sd-turbo")
    pipeline.vae.temporal = torch.nn.Conv3d(2, 2, 3)
    monkeypatch.setattr(diffusers.DiffusionPipeline, "from_pretrained", lambda *_, **__: pipeline)
    ImageGenerator(locate("sd-turbo", weights), steps=1, guidance=0, size=32)
    assert pipeline.unet.conv_in.weight.is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize(
    ("change", "steps"), [({}, 1), ({"timestep_spacing": "leading"}, 25), ({"prediction_type": "v_prediction"}, 25)]
)
def test_a_turbo_model_is_known_by_its_scheduler_whatever_its_folder_is_called(weights, tmp_path, change, steps):
    file = shutil.copytree(weights / "sd-turbo/scheduler", tmp_path / "sd/scheduler") / "scheduler_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    assert Features(pseudo_image="sd").diffusion_options(tmp_path)["steps"] == steps


def test_what_the_safety_checker_blacks_out_is_missing(tmp_path):
    standins.save_stable_diffusion(tmp_path / "sd", blocks_everything=True)
    assert ImageGenerator(locate("sd", tmp_path), steps=1, guidance=0, size=32).generate(["red boot"]) == [None]


def test_a_folders_identity_follows_its_content_and_not_its_place(weights, tmp_path):
    shutil.copytree(weights / "bert", tmp_path / "moved")
    assert locate("moved", tmp_path).identity == locate("bert", weights).identity
    (tmp_path / "moved/model.safetensors").write_bytes(b"other")
    assert locate("moved", tmp_path).identity != locate("bert", weights).identity
    with pytest.raises(ModelError, match="'moved' could not be loaded"):
        TextEncoder(locate("moved", tmp_path), 128)


def test_a_text_encoder_copied_in_part_is_refused_and_not_made_up(weights, tmp_path):
    shutil.copytree(weights / "bert", tmp_path / "no-tokenizer", ignore=shutil.ignore_patterns("tokenizer*", "vocab*"))
    with pytest.raises(ModelError, match="tokenizer files are missing"):
        TextEncoder(locate("no-tokenizer", tmp_path), 128)
    file = shutil.copytree(weights / "bert", tmp_path / "renamed") / "model.safetensors"
    save_file({f"module.{name}": value.clone() for name, value in load_file(file).items()}, file)
    with pytest.raises(ModelError, match="its weights lack"):
        TextEncoder(locate("renamed", tmp_path), 128)


def test_googlenet_that_cannot_be_fetched_names_the_file_and_the_way_out(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    with loopback.serve({}) as server:
        monkeypatch.setattr(GoogLeNet_Weights.IMAGENET1K_V1.value, "url", server.url("googlenet-1378be20.pth"))
        with pytest.raises(ModelError, match=r"'googlenet'.*404.*copy googlenet-1378be20.pth.*`features`"):
            ImageEncoder(locate("googlenet", tmp_path))


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (loopback.Reply(404), "could not be loaded .* name that folder"),
        (loopback.Reply(401, {"X-Error-Code": "GatedRepo"}), "is gated.*`hf auth login`"),
    ],
)
def test_a_hub_model_that_cannot_be_fetched_names_itself_and_the_way_out(tmp_path, reply, message):
    code = "from pathlib import Path; from windowshop.models.encoders.weights import locate; locate('acme/sd', Path())"
    with loopback.serve({}, lambda *_: reply) as server:
        environment = os.environ | {"HF_ENDPOINT": server.url().rstrip("/"), "HF_HOME": str(tmp_path)}
        result = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert re.search(f"The encoder 'acme/sd' {message}", result.stderr.splitlines()[-1])


def test_a_full_gpu_is_not_taken_for_a_fault_of_the_network(weights):
    with pytest.raises(ModelError, match="'bert' ran out of GPU memory"), locate("bert", weights).loading():
        raise torch.OutOfMemoryError


def test_reduced_precision_gives_nearly_the_same_vectors(weights, tmp_path, monkeypatch):
    def encoded(dtype):
        for module in "text", "image", "diffusion":
            monkeypatch.setattr(f"windowshop.models.encoders.{module}.fast_dtype", lambda device: dtype)
        text = TextEncoder(locate(PRESETS["light"]["text"], tmp_path), 128).encode(TEXTS[:2])
        image = ImageEncoder(locate(PRESETS["light"]["image"], tmp_path)).encode(PHOTOS[:1], 2)[0]
        generated = ImageGenerator(locate("sd-turbo", weights), steps=1, guidance=0, size=32).generate(TEXTS[:1])[0]
        assert text.dtype == image.dtype == np.float32 and generated.size == (32, 32)
        return text, image

    for full, reduced in zip(encoded(torch.float32), encoded(torch.bfloat16), strict=True):
        assert_same_direction(full, reduced)
