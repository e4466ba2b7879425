"""Photos to vectors and labels, with GoogLeNet or any image classifier that transformers loads."""

import copy
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import torch
from PIL.Image import Image
from torch import Tensor, nn
from torch.fx.experimental.optimization import fuse
from torchvision.models import GoogLeNet_Weights, googlenet
from torchvision.transforms import CenterCrop, Compose, Normalize, PILToTensor, Resize

from windowshop.models.data.sessions import Floats
from windowshop.models.device import encoder_device, fast_dtype
from windowshop.models.encoders.weights import GOOGLENET, Weights
from windowshop.models.oom import Passes

IMAGES_PER_PASS = {"cpu": 8, "mps": 8, "cuda": 256}
# A GPU works on one pass while the photos of the next are decoded. On a CPU the two would compete for the cores.
PASSES_PER_BATCH = {"cpu": 1, "mps": 1, "cuda": 8}
GOOGLENET_STEM = "conv1.conv", "conv2.conv"


@dataclass(frozen=True)
class Classifier:
    network: nn.Module  # its last linear layer maps the vector to the labels
    labels: Sequence[str]
    prepare: Callable[[Image], Tensor]  # to (3, height, width), on a worker thread
    normalise: Normalize | None = None  # where `prepare` leaves bytes, so that the arithmetic is done on the device
    stem: Sequence[str] = ()  # its first layers, if rounding them to bfloat16 would cost the most


class ImageEncoder:
    """One pass gives both the vector, which is the input of the classifier's last layer, and the labels."""

    def __init__(self, weights: Weights) -> None:
        self.device = encoder_device()
        self.dtype = fast_dtype(self.device)
        self.passes = Passes(f"The encoder '{weights.name}'", IMAGES_PER_PASS[self.device.type])
        self.batch_size = self.passes.budget * PASSES_PER_BATCH[self.device.type]  # what `encode` is best given
        with weights.loading():
            self.classifier = _googlenet(weights) or _from_transformers(weights)
            self.head = [module for module in self.classifier.network.modules() if isinstance(module, nn.Linear)][-1]
            self.float32_head = copy.deepcopy(self.head)  # rounded logits would reorder close labels
            self.classifier.network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
            stem = [self.classifier.network.get_submodule(name) for name in self.classifier.stem]
            self.input_dtype = _round(self.classifier.network, self.dtype, stem if self.dtype == torch.bfloat16 else [])

    @torch.inference_mode()
    def encode(self, images: Sequence[Callable[[], Image]], labels: int) -> tuple[Floats, list[list[str]]]:
        """The vectors (images, width), and each image's likeliest labels.

        An image is opened by calling it, on a worker thread.
        """
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            prepared = [pool.submit(lambda image: self.classifier.prepare(image()), image) for image in images]
            passes = self.passes.over(len(images), lambda part: self._pass([one.result() for one in prepared[part]]))
            vectors = torch.cat(list(passes))
        best = self.float32_head(vectors).topk(min(labels, len(self.classifier.labels))).indices.tolist()
        return vectors.numpy(), [[self.classifier.labels[index] for index in row] for row in best]

    def _pass(self, prepared: list[Tensor]) -> Tensor:
        """From photos of (3, height, width) to (photos, vector width)."""
        # With the channels last, as they lie in a photo, stacking is a plain copy.
        pixels = torch.stack([photo.permute(1, 2, 0) for photo in prepared]).to(self.device).permute(0, 3, 1, 2)
        if self.classifier.normalise:
            pixels = self.classifier.normalise(pixels / 255)
        head_inputs: list[Tensor] = []
        with self.head.register_forward_pre_hook(lambda _, inputs: head_inputs.append(inputs[0].flatten(1))):
            self.classifier.network(pixels.to(self.input_dtype, memory_format=torch.channels_last))
        return head_inputs[0].float().cpu()


def _round(network: nn.Module, dtype: torch.dtype, stem: list[nn.Module]) -> torch.dtype:
    """Give all but the `stem` this precision. Returns that of the input."""
    exact = [copy.deepcopy(layer.state_dict()) for layer in stem]
    network.to(dtype)
    for layer, state in zip(stem, exact, strict=True):
        layer.load_state_dict(state, assign=True)
    if not stem:
        return dtype
    stem[-1].register_forward_hook(lambda _, inputs, output: output.to(dtype))
    return torch.float32


def _googlenet(weights: Weights) -> Classifier | None:
    """torchvision's GoogLeNet, if `weights` names it, a `.pth` file, or a folder that holds one."""
    official = GoogLeNet_Weights.IMAGENET1K_V1
    path = Path(weights.location)
    if weights.location == GOOGLENET:
        state = official.get_state_dict(check_hash=True, weights_only=True)
    elif weights.revision is None and not (path / "config.json").exists():
        files = [path] if path.is_file() else list(path.glob("*.pth"))
        if len(files) != 1:
            raise ValueError("it needs a config.json, or exactly one GoogLeNet .pth file")
        state = torch.load(files[0], map_location="cpu", weights_only=True)
    else:
        return None
    # The official weights expect TensorFlow's input scaling, and carry heads that only training uses.
    network = googlenet(transform_input=True, aux_logits=False, init_weights=False)
    network.load_state_dict({name: value for name, value in state.items() if not name.startswith("aux")})
    steps = official.transforms()
    prepare = Compose([Resize(steps.resize_size, steps.interpolation), CenterCrop(steps.crop_size), PILToTensor()])
    normalise = Normalize(steps.mean, steps.std)
    return Classifier(_fuse_batch_norms(network), official.meta["categories"], prepare, normalise, GOOGLENET_STEM)


def _from_transformers(weights: Weights) -> Classifier:
    import timm
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    processor = transformers.AutoImageProcessor.from_pretrained(weights.location, revision=weights.revision)
    network, loading = transformers.AutoModelForImageClassification.from_pretrained(
        weights.location, revision=weights.revision, dtype=torch.float32, output_loading_info=True
    )
    if loading["missing_keys"]:
        raise ValueError(
            "it has no trained classifier, which pseudo-text needs; an image-text model needs the `joint` preset"
        )
    # A label such as "jersey, T-shirt, tee shirt" is cut to its first name, as torchvision spells them.
    labels = [name.split(",")[0] for _, name in sorted(network.config.id2label.items())]
    if isinstance(resnet := getattr(network, "timm_model", None), timm.models.ResNet):
        steps = processor.data_config
        prepare = timm.data.create_transform(**steps, normalize=False)
        return Classifier(_fuse_batch_norms(resnet), labels, prepare, Normalize(steps["mean"], steps["std"]))
    return Classifier(network.eval(), labels, lambda image: processor(image, return_tensors="pt")["pixel_values"][0])


def _fuse_batch_norms(network: nn.Module) -> nn.Module:
    """Merge each batch norm into the convolution before it. The network must be one that torch.fx can trace."""
    return fuse(network.eval(), inplace=True)
