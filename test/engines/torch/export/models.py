"""Small, randomly initialised models from their own libraries, and batches for them."""

from typing import Any

import torch

# PyPI's torchvision is built for CUDA, so its detection kernels do not load beside a CPU PyTorch. No model
# here uses them, but torchvision cannot be imported unless these two are declared.
if torch.version.cuda is None:
    for name in ("nms", "qnms"):
        torch.library.define(
            f"torchvision::{name}", "(Tensor dets, Tensor scores, float iou_threshold) -> Tensor"
        )

VOCABULARY = 96
CLASSES = 5
TEXT_MODELS = ("llama", "lora", "gpt2")


def llama() -> Any:
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=1,
        num_attention_heads=4,
        num_key_value_heads=2,
        tie_word_embeddings=True,
        use_cache=False,
    )
    return LlamaForCausalLM(config)


def lora() -> Any:
    from peft import LoraConfig, get_peft_model

    config = LoraConfig(r=4, target_modules=["q_proj", "v_proj"], lora_dropout=0.1, task_type="CAUSAL_LM")
    return get_peft_model(llama(), config)


def gpt2() -> Any:
    from transformers import GPT2Config, GPT2LMHeadModel

    config = GPT2Config(
        vocab_size=VOCABULARY,
        n_positions=32,
        n_embd=32,
        n_layer=1,
        n_head=4,
        bos_token_id=0,
        eos_token_id=0,
        use_cache=False,
    )
    return GPT2LMHeadModel(config)


def resnet() -> Any:
    from torchvision.models import resnet18

    return resnet18(num_classes=CLASSES)


def vit() -> Any:
    from timm.models.vision_transformer import VisionTransformer

    return VisionTransformer(
        img_size=32, patch_size=8, embed_dim=32, depth=2, num_heads=4, num_classes=CLASSES, drop_path_rate=0.3
    )


MODELS = {"llama": llama, "lora": lora, "gpt2": gpt2, "resnet": resnet, "vit": vit}


def batch(name: str, size: int, length: int) -> dict[str, torch.Tensor]:
    if name not in TEXT_MODELS:
        return {"x": torch.randn(size, 3, 32, 32), "y": torch.randint(CLASSES, (size,))}
    ids = torch.randint(VOCABULARY, (size, length))
    mask = torch.ones_like(ids)
    mask[0, -2:] = 0
    return {"input_ids": ids, "attention_mask": mask, "labels": ids.masked_fill(mask == 0, -100)}
