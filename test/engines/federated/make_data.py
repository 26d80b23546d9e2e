"""Usage: make_data.py FOLDER. Writes small data that can be learnt, laid out as FLUTE's own tests have it,
and tiny Hugging Face models, each with the token ids and logits that `transformers` gives for some texts."""

import json
import sys
from pathlib import Path

import h5py
import numpy as np
import tokenizers
import torch
import transformers
from safetensors.torch import save_file

root = Path(sys.argv[1])
random = np.random.default_rng(0)
USERS = {"train": 12, "val": 3, "test": 3}
GRAMMAR = [
    ["the red", "a small", "my old"],
    ["fox", "café", "Robot"],
    ["jumps over", "looks at"],
    ["the lazy dog .", "every green hill ."],
]


def place(name):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    return root / name


def sentence():
    return " ".join(random.choice(options) for options in GRAMMAR)


def write_json(name, users, samples_of):
    counts = {f"user{index}": 6 + index for index in range(users)}
    data = {user: samples_of(count) for user, count in counts.items()}
    content = {"users": list(counts), "num_samples": list(counts.values()), "user_data": data}
    place(name).write_text(json.dumps(content))


def write_hdf5(name, users, classes, sample_of):
    counts = {f"{index:04d}": 10 + index for index in range(users)}
    with h5py.File(place(name), "w") as file:
        file["users"], file["num_samples"] = list(counts), list(counts.values())
        for user, count in counts.items():
            labels = random.integers(classes, size=count).tolist()
            file[f"user_data/{user}/x"] = [sample_of(label) for label in labels]
            file[f"user_data_label/{user}"] = labels


def image(label):
    pixels = random.integers(64, size=(32, 32, 3))
    pixels[3 * label : 3 * label + 3, :, label % 3] += 128
    return pixels.tolist()


def heartbeat(label):
    readings = (label + 1) / 5 * np.sin(np.arange(187) / (label + 1)) + random.normal(0, 0.05, 187)
    # FLUTE copies them from a CSV file as text.
    return [str(reading) for reading in readings]


def write_model(folder, trained, tokenizer_class, config_class, **specials):
    trained.train_from_iterator(
        [sentence() for _ in range(99)], vocab_size=330, show_progress=False, **specials
    )
    folder.mkdir(parents=True)
    trained.save(str(folder / "tokenizer.json"))
    tokenizer = tokenizer_class.from_pretrained(folder)
    tokenizer.save_pretrained(folder)
    config = config_class(
        vocab_size=len(tokenizer),
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=4,
        intermediate_size=48,
        max_position_embeddings=258,
    )
    model = transformers.AutoModelForMaskedLM.from_config(config).eval()
    texts = [f"The {tokenizer.mask_token} jumps over the lazy dog, naïvely!", "a café"]
    batch = tokenizer(texts, padding=True, return_tensors="pt")
    with torch.no_grad():
        # Otherwise all biases are 0 and all norms alike, which would hide a mix-up.
        for parameter in model.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))
        expected = {"ids": batch.input_ids, "attended": batch.attention_mask, "logits": model(**batch).logits}
    model.save_pretrained(folder)
    save_file(expected, folder / "expected.safetensors")
    (folder / "texts.json").write_text(json.dumps(texts))


for split, users in USERS.items():
    write_json(f"data/nlg_gru/{split}_data.json", users, lambda n: {"x": [sentence() for _ in range(n)]})
    write_json(
        f"data/mlm_bert/{split}_data.txt", users, lambda n: [[sentence(), sentence()] for _ in range(n)]
    )
    if split != "val":
        write_hdf5(f"data/classif_cnn/{split}_data.hdf5", users, 10, image)
        write_hdf5(f"data/ecg_cnn/{split}_data.hdf5", users, 5, heartbeat)

words = {word.lower() for options in GRAMMAR for option in options for word in option.split()} - {"hill"}
place("models/vocab_reddit.vocab").write_text("\n".join(["<OOV>", *sorted(words)]), encoding="utf-8")

with h5py.File(place("data/lzf.hdf5"), "w") as packed:
    packed["users"], packed["num_samples"] = ["ann"], [2]
    packed.create_dataset("user_data/ann/x", data=np.zeros((2, 187)), compression="lzf")

torch.manual_seed(0)
# FLUTE's config names roberta-large and this cache, where a tiny model stands in for it.
place("cache_dir/models--roberta-large/refs/main").write_text("tiny")
write_model(
    root / "cache_dir/models--roberta-large/snapshots/tiny",
    tokenizers.ByteLevelBPETokenizer(),
    transformers.RobertaTokenizer,
    transformers.RobertaConfig,
    special_tokens=["<s>", "<pad>", "</s>", "<unk>", "<mask>"],
)
write_model(
    root / "models/bert",
    tokenizers.BertWordPieceTokenizer(),
    transformers.BertTokenizer,
    transformers.BertConfig,
)

# Other weights for that RoBERTa, named as in FLUTE, whose own module holds it as `model`.
roberta = transformers.AutoConfig.from_pretrained(root / "cache_dir/models--roberta-large/snapshots/tiny")
holder = torch.nn.ModuleDict({"model": transformers.AutoModelForMaskedLM.from_config(roberta)})
state = {name: tensor.clone() for name, tensor in holder.state_dict().items()}
save_file(state, root / "flute_roberta.safetensors")
