"""Small random weights in the layouts of the `paper` preset's models, for the real loading code to read."""

import json
import string

import numpy as np
import torch


def save_bert(folder, *, width=32, layers=1, heads=2, inner=32):
    from transformers import BertConfig, BertModel, BertTokenizer

    letters = string.ascii_lowercase + string.digits + ",-"
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{letter}" for letter in letters)]
    BertTokenizer(vocab={word: index for index, word in enumerate(words)}).save_pretrained(folder)
    torch.manual_seed(0)
    config = BertConfig(
        vocab_size=len(words),
        hidden_size=width,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        intermediate_size=inner,
    )
    BertModel(config).save_pretrained(folder)


def save_googlenet(folder):
    """With auxiliary heads, as the official file has them."""
    from torchvision.models import googlenet

    torch.manual_seed(0)
    network = googlenet(aux_logits=True, transform_input=True, init_weights=False)
    # Without calibrated batch norms, random weights give outputs near 1e-11.
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = None
    with torch.no_grad():
        network.train()(torch.nn.functional.interpolate(torch.randn(8, 3, 4, 4), size=224))
    folder.mkdir(parents=True)
    torch.save(network.state_dict(), folder / "googlenet-1378be20.pth")


def save_resnet(folder):
    """As timm's models lie on the hub."""
    import timm
    from safetensors.torch import save_file

    torch.manual_seed(0)
    network = timm.create_model("resnet18", zero_init_last=False)
    folder.mkdir(parents=True)
    save_file(network.state_dict(), folder / "model.safetensors")
    config = {"architecture": "resnet18", "num_classes": 1000, "pretrained_cfg": network.pretrained_cfg}
    (folder / "config.json").write_text(json.dumps(config))


def save_towers(folder, kind="siglip", *, tower=None, photo=None):
    """An image-text model. `tower` and `photo` are its sizes."""
    import transformers

    torch.manual_seed(0)
    tower = tower or {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    photo = photo or {"image_size": 32, "patch_size": 16}
    side = photo["image_size"]
    tokenizer = _clip_tokenizer()
    text = tower | {"vocab_size": len(tokenizer), "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 1}
    if kind == "clip":
        model = transformers.CLIPModel(
            transformers.CLIPConfig(text_config=text, vision_config=tower | photo, projection_dim=24)
        )
        processor = transformers.CLIPImageProcessor(size=side, crop_size=side)
    else:
        tokenizer.model_input_names = tokenizer.init_kwargs["model_input_names"] = ["input_ids"]
        model = transformers.SiglipModel(transformers.SiglipConfig(text_config=text, vision_config=tower | photo))
        processor = transformers.SiglipImageProcessor(size={"height": side, "width": side})
    for part in model, tokenizer, processor:
        part.save_pretrained(folder)


def _clip_tokenizer():
    from transformers import CLIPTokenizer

    letters = string.ascii_lowercase + string.digits + "-"
    words = ["<|startoftext|>", "<|endoftext|>", *letters, *(f"{letter}</w>" for letter in letters)]
    return CLIPTokenizer(vocab={word: index for index, word in enumerate(words)}, merges=[], model_max_length=77)


TINY_DIFFUSION = {
    "text": {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2},
    "unet": {
        "sample_size": 16,
        "block_out_channels": (8, 16),
        "layers_per_block": 1,
        "norm_num_groups": 4,
        "cross_attention_dim": 16,
        "attention_head_dim": 2,
        "down_block_types": ("DownBlock2D", "CrossAttnDownBlock2D"),
        "up_block_types": ("CrossAttnUpBlock2D", "UpBlock2D"),
    },
    "vae": {"block_out_channels": (8, 8), "norm_num_groups": 4},
}


def save_stable_diffusion(folder, *, blocks_everything=False, sizes=TINY_DIFFUSION):
    import diffusers
    import transformers
    from diffusers.pipelines.stable_diffusion import StableDiffusionSafetyChecker

    torch.manual_seed(0)
    tokenizer = _clip_tokenizer()
    text = sizes["text"] | {"vocab_size": len(tokenizer), "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 1}
    checker = extractor = None
    if blocks_everything:
        vision = sizes["text"] | {"image_size": 32, "patch_size": 16}
        checker = StableDiffusionSafetyChecker(transformers.CLIPConfig(text_config=text, vision_config=vision))
        checker.concept_embeds_weights.data.fill_(-2)  # a threshold that every cosine passes
        extractor = transformers.CLIPImageProcessor(size=32, crop_size=32)
    diffusers.StableDiffusionPipeline(
        unet=diffusers.UNet2DConditionModel(**sizes["unet"]),
        vae=diffusers.AutoencoderKL(
            **sizes["vae"],
            down_block_types=("DownEncoderBlock2D",) * (blocks := len(sizes["vae"]["block_out_channels"])),
            up_block_types=("UpDecoderBlock2D",) * blocks,
        ),
        text_encoder=transformers.CLIPTextModel(transformers.CLIPTextConfig(**text)),
        tokenizer=tokenizer,
        scheduler=diffusers.EulerDiscreteScheduler(steps_offset=1, timestep_spacing="trailing"),
        safety_checker=checker,
        feature_extractor=extractor,
        requires_safety_checker=False,
    ).save_pretrained(folder)


def photo(seed, size=(96, 128)):
    from PIL import Image

    pixels = np.random.default_rng(seed).integers(0, 256, (4, 3, 3), dtype=np.uint8)
    return Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC)
