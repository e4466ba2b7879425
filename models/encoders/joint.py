"""Photos and texts to vectors of one space, with an image-text model of transformers such as SigLIP or CLIP."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import torch
import transformers
from PIL.Image import Image
from torch import Tensor, nn
from transformers.activations import GELUTanh

from windowshop.models.data.sessions import Floats
from windowshop.models.device import encoder_device, fast_dtype
from windowshop.models.encoders.text import load_tokenizer, require_whole
from windowshop.models.encoders.weights import Weights
from windowshop.models.oom import Passes

INPUTS_PER_PASS = {"cpu": 2, "mps": 2, "cuda": 128}
PASSES_PER_BATCH = {"cpu": 4, "mps": 4, "cuda": 8}
USUAL_ROWS = 392  # the patches of a pass on a CPU, for which oneDNN chooses the weights' layout
LONGEST_CAPTION = 77  # tokens; a tower with more positions was still trained on short texts


class JointEncoder:
    def __init__(self, weights: Weights) -> None:
        self.device = encoder_device()
        self.passes = Passes(f"The encoder '{weights.name}'", INPUTS_PER_PASS[self.device.type])
        self.batch_size = self.passes.budget * PASSES_PER_BATCH[self.device.type]  # what either tower is best given
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        with weights.loading():
            model, loading = transformers.AutoModel.from_pretrained(
                weights.location, revision=weights.revision, dtype=torch.float32, output_loading_info=True
            )
            if not (hasattr(model, "get_image_features") and hasattr(model, "get_text_features")):
                raise ValueError("the `joint` preset needs an image-text model, such as SigLIP or CLIP")
            require_whole(loading["missing_keys"])
            self.tokenizer = load_tokenizer(weights)
            self.processor = transformers.AutoImageProcessor.from_pretrained(
                weights.location, revision=weights.revision
            )
            self.tokens = min(model.config.text_config.max_position_embeddings, LONGEST_CAPTION)
            _speed_up(model, self.device)
            self.model = model.to(self.device).eval()

    def encode_photos(self, images: Sequence[Callable[[], Image]]) -> Floats:
        """The vectors (images, width). An image is opened by calling it, on a worker thread."""
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            prepared = [pool.submit(lambda one: self.processor(one(), return_tensors="pt"), one) for one in images]

            def inputs(part: slice) -> dict[str, Tensor]:
                photos = [one.result() for one in prepared[part]]
                return {name: torch.cat([photo[name] for photo in photos]) for name in photos[0]}

            return self._encode(self.model.get_image_features, len(images), inputs)

    def encode_texts(self, texts: Sequence[str]) -> Floats:
        """The vectors (texts, width)."""

        def inputs(part: slice) -> dict[str, Tensor]:
            # SigLIP was trained on lower case, and reads its vector off the last position of the padding.
            lower = [text.lower() for text in texts[part]]
            return dict(
                self.tokenizer(
                    lower, padding="max_length", max_length=self.tokens, truncation=True, return_tensors="pt"
                )
            )

        return self._encode(self.model.get_text_features, len(texts), inputs)

    @torch.inference_mode()
    def _encode(
        self, tower: Callable[..., Mapping[str, Tensor]], count: int, inputs: Callable[[slice], dict[str, Tensor]]
    ) -> Floats:
        def forward(part: slice) -> Tensor:
            output = tower(**{name: values.to(self.device) for name, values in inputs(part).items()})
            return output["pooler_output"].float().cpu()

        return torch.cat(list(self.passes.over(count, forward))).numpy()


def _speed_up(model: Any, device: torch.device) -> None:
    """Only the products within the towers' blocks are rounded. Rounding their running sum too costs most accuracy."""
    dtype = fast_dtype(device)
    blocks = [block for stack in model.modules() if isinstance(stack, nn.ModuleList) for block in stack]
    if dtype != torch.float32:
        for block in blocks:
            block.forward = torch.autocast(device.type, dtype)(block.forward)
            for layer in block.modules():
                if isinstance(layer, nn.Linear):
                    layer.to(dtype)
    if device.type != "cpu" or not torch.backends.mkldnn.is_available():  # type: ignore[no-untyped-call]
        return
    if dtype == torch.float32:
        _prepack(blocks)
    elif torch.ops.mkldnn._is_mkldnn_bf16_supported():
        model.set_attn_implementation("eager")  # the fused kernel is the slower one in bfloat16
        _prepack(blocks)


def _prepack(blocks: Sequence[nn.Module]) -> None:
    """Lay the weights out for oneDNN once and not in each pass, and let it apply SigLIP's GELU as it goes."""

    def product(weight: Tensor, bias: Tensor | None, activation: tuple[Any, ...], inputs: Tensor) -> Any:
        return torch.ops.mkldnn._linear_pointwise(inputs.to(weight.dtype), weight, bias, *activation)

    for parent in [parent for block in blocks for parent in block.modules()]:
        for name, layer in list(parent.named_children()):
            if not isinstance(layer, nn.Linear):
                continue
            activation: tuple[Any, ...] = "none", [], ""
            if name == "fc1" and isinstance(getattr(parent, "activation_fn", None), GELUTanh):
                activation = "gelu", [], "tanh"
                parent.activation_fn = nn.Identity()
            packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), USUAL_ROWS)
            layer.forward = partial(product, packed, layer.bias, activation)  # type: ignore[method-assign]
