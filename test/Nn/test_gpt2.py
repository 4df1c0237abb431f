"""The GPT-2 example: a tiny model against NumPy, and the published one against `transformers`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import shoal
from safetensors.numpy import load_file, save_file
from shoal import nn

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "docs/examples/gpt2"
sys.path.append(str(EXAMPLE))

from finetune import training_step  # noqa: E402
from generate import generate  # noqa: E402
from gpt2 import GPT2, find, read  # noqa: E402

WORDS = list("abcdefghijk")
WIDTH, HEADS, LAYERS, POSITIONS = 8, 4, 2, 12
PUBLISHED = "openai-community/gpt2"


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """A folder like the published one, with random weights."""
    from tokenizers import Tokenizer, models, pre_tokenizers

    folder, rng = tmp_path_factory.mktemp("gpt2"), np.random.default_rng(1)
    layers = {"ln_f": (WIDTH,)}
    for n in range(LAYERS):
        layers |= {f"h.{n}.ln_1": (WIDTH,), f"h.{n}.ln_2": (WIDTH,)}
        layers |= {f"h.{n}.attn.c_attn": (WIDTH, 3 * WIDTH), f"h.{n}.attn.c_proj": (WIDTH, WIDTH)}
        layers |= {f"h.{n}.mlp.c_fc": (WIDTH, 4 * WIDTH), f"h.{n}.mlp.c_proj": (4 * WIDTH, WIDTH)}
    shapes = {"wte.weight": (len(WORDS), WIDTH), "wpe.weight": (POSITIONS, WIDTH)}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    weights = {name: rng.normal(0, 0.5, shape).astype(np.float32) for name, shape in shapes.items()}
    # So that the likeliest token depends on the position.
    weights["wpe.weight"] *= 8
    weights["ln_f.bias"] *= 0.1
    save_file(weights, folder / "model.safetensors")
    sizes = {"vocab_size": len(WORDS), "n_positions": POSITIONS, "n_embd": WIDTH, "n_head": HEADS}
    config = sizes | {"n_layer": LAYERS, "layer_norm_epsilon": 1e-5}
    (folder / "config.json").write_text(json.dumps(config))
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def numpy_logits(folder, ids):
    w = load_file(folder / "model.safetensors")

    def norm(x, name):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return x * w[f"{name}.weight"] + w[f"{name}.bias"]

    def linear(x, name):
        return x @ w[f"{name}.weight"] + w[f"{name}.bias"]

    x = w["wte.weight"][ids].astype(float) + w["wpe.weight"][: len(ids)]
    for n in range(LAYERS):
        parts = np.split(linear(norm(x, f"h.{n}.ln_1"), f"h.{n}.attn.c_attn"), 3 * HEADS, axis=1)
        mixed = []
        for query, key, value in (parts[head::HEADS] for head in range(HEADS)):
            powers = np.tril(np.exp(query @ key.T / np.sqrt(WIDTH / HEADS)))
            mixed.append(powers @ value / powers.sum(1, keepdims=True))
        x += linear(np.hstack(mixed), f"h.{n}.attn.c_proj")
        up = linear(norm(x, f"h.{n}.ln_2"), f"h.{n}.mlp.c_fc")
        up *= (1 + np.tanh(np.sqrt(2 / np.pi) * (up + 0.044715 * up**3))) / 2
        x += linear(up, f"h.{n}.mlp.c_proj")
    return norm(x, "ln_f") @ w["wte.weight"].T


def shoal_logits(name, tensor, ids):
    config, weights = read(name)
    model = GPT2(config, shoal.Mesh(tensor=tensor))
    inputs, whole = (model.marks(), shoal.shared()), shoal.split(-1, size=config.vocabulary)
    return shoal.jit(model.logits, replicas=tensor, inputs=inputs, outputs=whole)(weights, ids)


def run(script, *arguments):
    command = [sys.executable, EXAMPLE / script, *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "python")}
    return subprocess.check_output(command, env=environment, text=True, timeout=300)


def test_logits(tiny):
    ids = np.array([3, 10, 0, 7, 7])
    np.testing.assert_allclose(shoal_logits(str(tiny), 4, ids), numpy_logits(tiny, ids), atol=1e-5)


def test_another_architecture_is_refused(tmp_path):
    (tmp_path / "config.json").write_text('{"activation_function": "relu"}')
    with pytest.raises(ValueError, match="activation_function to be 'gelu_new', but got 'relu'"):
        read(str(tmp_path))


@pytest.mark.parametrize("backend", ["threads", pytest.param("nccl", marks=pytest.mark.gpu)])
def test_generating(tiny, backend):
    ids = [2, 0, 1]
    for _ in range(10):
        ids.append(numpy_logits(tiny, ids)[-1].argmax())
    assert len(set(ids[3:])) > 2
    text = run("generate.py", "c a b", "--model", tiny, "--tokens", 10, "--backend", backend)
    assert text.split() == [WORDS[n] for n in ids]


def test_fine_tuning_resumes_on_another_mesh_and_learns_the_text(tiny, tmp_path):
    (text := tmp_path / "text").write_text(" ".join(WORDS[:7]))
    files = "--model", tiny, "--checkpoint", tmp_path / "tuned.safetensors"
    common = text, *files, "--length", 6, "--rate", 0.03, "--steps", 40
    first = run("finetune.py", *common, "--data", 3).splitlines()
    logits = numpy_logits(tiny, list(range(6)))
    loss = np.mean(np.logaddexp.reduce(logits, axis=1) - logits[range(6), range(1, 7)])
    assert float(first[0].split()[-1]) == pytest.approx(loss, abs=1e-4)
    second = run("finetune.py", *common, "--tensor", 2, "--shard-state", 1)
    assert second.startswith("step 41: loss 0.")
    assert run("generate.py", "a", *files, "--tokens", 6).split() == WORDS[:7]


@pytest.fixture
def peer():
    from transformers import GPT2LMHeadModel

    return GPT2LMHeadModel.from_pretrained(PUBLISHED).eval()


def encode(text):
    from tokenizers import Tokenizer

    return Tokenizer.from_file(str(find(PUBLISHED, "tokenizer.json"))).encode(text).ids


@pytest.mark.slow
@pytest.mark.parametrize("tensor", [2, 4])
def test_the_published_model_generates_as_in_transformers(peer, tensor):
    import torch

    prompt = encode("A shoal of fish turns as one, because")
    ids = torch.tensor([prompt])
    expected = peer(ids).logits[0].detach().numpy()
    difference = np.abs(np.asarray(shoal_logits(PUBLISHED, tensor, np.array(prompt))) - expected)
    print(f"largest difference in a logit: {difference.max():.1e}")
    assert difference.max() < 1e-3
    config, weights = read(PUBLISHED)
    tokens = list(generate(GPT2(config, shoal.Mesh(tensor=tensor)), weights, prompt, 50))
    assert tokens == peer.generate(ids, max_new_tokens=50, do_sample=False)[0, -50:].tolist()


@pytest.mark.slow
def test_the_published_model_is_tuned_as_by_pytorch(peer):
    import torch

    batches = np.reshape(encode((ROOT / "docs/guide/programs.md").read_text())[:660], (10, 2, 33))
    adam, expected = torch.optim.Adam(peer.parameters(), 3e-5, fused=True), []
    for batch in map(torch.tensor, batches):
        (loss := peer(batch, labels=batch).loss).backward()
        adam.step()
        adam.zero_grad()
        expected.append(loss.item())

    config, weights = read(PUBLISHED)
    step = training_step(GPT2(config, shoal.Mesh(data=2)), nn.Adam(3e-5), shard_state=3)
    state, found = nn.Adam().init(weights), []
    for batch in batches:
        weights, state, loss = step(weights, state, batch)
        found.append(float(loss))
    print(f"largest difference in a loss: {np.abs(np.subtract(found, expected)).max():.1e}")
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-3)
