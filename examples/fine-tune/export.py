"""Usage: torch-distributor run export.py TEXT_FILE [MODEL]

Writes model.pt2, model-eval.pt2 and tokens.safetensors. MODEL is a Hugging Face name or folder. Without it,
the model is a tiny untrained Llama that reads bytes.
"""

import sys
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch_distributor.export import save
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig  # type: ignore[import-not-found]

text = Path(sys.argv[1]).read_text()
if len(sys.argv) > 2:
    model = AutoModelForCausalLM.from_pretrained(sys.argv[2], dtype=torch.float32, use_cache=False)
    tokens = torch.tensor(AutoTokenizer.from_pretrained(sys.argv[2]).encode(text))
else:
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 1, "num_attention_heads": 4}
    model = AutoModelForCausalLM.from_config(LlamaConfig(vocab_size=256, use_cache=False, **sizes))
    tokens = torch.tensor(list(text.encode()))

example = tokens[:16].view(2, 8)
save(model, "model.pt2", kwargs={"input_ids": example, "labels": example})
save_file({"tokens": tokens}, "tokens.safetensors")
