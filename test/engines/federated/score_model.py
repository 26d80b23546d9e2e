"""Usage: score_model.py TASK MODEL_FILE, in the folder of make_data.py. Prints the test loss and accuracy of
a saved model, with FLUTE's architecture written out in PyTorch."""

import json
import sys
from pathlib import Path

import h5py
import torch
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional as F

task, state = sys.argv[1], load_file(sys.argv[2])


def under(name):
    return {key.removeprefix(f"{name}."): value for key, value in state.items() if key.startswith(f"{name}.")}


def loaded(module, name):
    module.load_state_dict(under(name))
    return module.eval()


def labelled():
    with h5py.File(f"data/{task}/test_data.hdf5") as file:
        users = file["users"].asstr()[()]
        x = torch.cat([torch.tensor(file[f"user_data/{user}/x"][()].astype("f4")) for user in users])
        return x, torch.cat([torch.tensor(file[f"user_data_label/{user}"][()]) for user in users])


def classif_cnn():
    images, labels = labelled()
    x = images.transpose(1, 3)
    for name in ["conv1", "conv2"]:
        x = F.max_pool2d(F.conv2d(x, **under(name)).relu(), 2)
    x = F.linear(F.linear(x.flatten(1), **under("fc1")).relu(), **under("fc2")).relu()
    return F.linear(x, **under("fc3")), labels


def ecg_cnn():
    beats, labels = labelled()
    x = beats[:, None]
    for block in range(2):
        convolved = []
        for layer in range(3):
            convolved.append(F.conv1d(x, **under(f"blocks.{block}.convs.{layer}")))
            x = convolved[layer] + (convolved[0] if layer == 2 else 0)
            x = loaded(nn.BatchNorm1d(64), f"blocks.{block}.norms.{layer}")(x)
            x = F.pad(x * x.sigmoid(), (4, 0))
        x = F.max_pool1d(x, 2)
    outputs, (hidden, cell) = loaded(nn.LSTM(46, 64, batch_first=True), "lstm")(x)
    mixes = [
        torch.einsum("bs,bsf->bf", F.linear(last[0], **under("attention")).tanh(), outputs)
        for last in (hidden, cell)
    ]
    return F.linear(torch.maximum(*mixes), **under("classifier")), labels


def nlg_gru():
    vocabulary = Path("models/vocab_reddit.vocab").read_text(encoding="utf-8").split()
    gru, table = loaded(nn.GRU(160, 512), "gru"), state["embedding.weight"]
    states, words = [], []
    for user in json.loads(Path("data/nlg_gru/test_data.json").read_text())["user_data"].values():
        for sentence in user["x"]:
            ids = [vocabulary.index(word) if word in vocabulary else 0 for word in sentence.lower().split()]
            states += [torch.zeros(1, 512), gru(table[ids[:-1]])[0]]
            words += ids
    return F.linear(
        F.linear(torch.cat(states), **under("squeeze")), table, state["output_bias"]
    ), torch.tensor(words)


logits, labels = {"classif_cnn": classif_cnn, "ecg_cnn": ecg_cnn, "nlg_gru": nlg_gru}[task]()
right = (logits.argmax(1) == labels) & ((labels != 0) | (task != "nlg_gru"))
print(json.dumps({"loss": F.cross_entropy(logits, labels).item(), "acc": right.float().mean().item()}))
