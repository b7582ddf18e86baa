"""Records device traces of real model code, on PyTorch's meta device: record.py FOLDER KIND SEED...

Needs torch, torchvision and transformers. The seed picks the model's size and each step's shape.
No weights are fetched and nothing is computed, so the traces lack kernel workspaces.
"""

import argparse
import itertools
import random
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torchvision
import transformers
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

IMAGE_MODELS = "resnet18 resnet50 vgg16_bn densenet121 mobilenet_v3_large convnext_tiny swin_t"


class Recorder(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.lines: list[str] = []
        self.slots: dict[int, int] = {}
        self.numbers = itertools.count()

    def end(self, key: int) -> None:
        self.lines.append(f"f {self.slots.pop(key)}")

    def __torch_dispatch__(self, call: Any, _types: Any, args: Any, kwargs: Any = None) -> Any:
        if call is torch.ops.aten._local_scalar_dense.default and args[0].is_meta:
            # A meta tensor has no value to read.
            return False if args[0].dtype == torch.bool else 1
        result = call(*args, **(kwargs or {}))
        for tensor in tree_leaves(result):
            if isinstance(tensor, torch.Tensor) and tensor.is_meta:
                storage = tensor.untyped_storage()
                if storage._cdata not in self.slots and storage.nbytes():
                    slot = self.slots[storage._cdata] = next(self.numbers)
                    self.lines.append(f"a {slot} {storage.nbytes()}")
                    weakref.finalize(storage, self.end, storage._cdata)
        return result


def language_model(pick: random.Random) -> Any:
    width = pick.choice([512, 768, 1024, 2048, 4096])
    heads = width // pick.choice([64, 128])
    shared = pick.choice([group for group in (1, 2, 4) if heads % group == 0])
    family, particulars = pick.choice([
        ("llama", {"intermediate_size": width * 11 // 4, "num_key_value_heads": heads // shared}),
        ("gpt2", {"n_positions": 2048}),
        ("gpt_neox", {"intermediate_size": 4 * width}),
        ("opt", {"ffn_dim": 4 * width, "word_embed_proj_dim": width}),
    ])
    config = transformers.AutoConfig.for_model(
        family,
        hidden_size=width,
        num_attention_heads=heads,
        num_hidden_layers=pick.choice([4, 6, 8, 12, 16]),
        vocab_size=pick.choice([32000, 50257]),
        **particulars,
    )
    return transformers.AutoModelForCausalLM.from_config(
        config,
        attn_implementation=pick.choice(["eager", "sdpa"]),
        dtype=pick.choice([torch.float32, torch.bfloat16]),
    )


def generate(pick: random.Random, longest_prompt: int, tokens: int) -> None:
    model, batch = language_model(pick).eval(), pick.choice([4, 8, 16, 32, 64, 128])
    for _ in range(pick.choice([1, 1, 2])):
        text, cache = torch.zeros(batch, pick.randrange(8, longest_prompt), dtype=torch.long), None
        for _ in range(tokens):
            with torch.no_grad():
                out = model(text, past_key_values=cache, use_cache=True, logits_to_keep=1)
            text, cache = out.logits[:, -1].float().argmax(-1, keepdim=True), out.past_key_values
            del out


def sides(pick: random.Random, least: int, most: int) -> list[int]:
    """Ten steps, which in a quarter of the runs have one shape."""
    return [most] * 10 if pick.random() < 0.25 else [pick.randrange(least, most) for _ in range(10)]


def train(pick: random.Random) -> None:
    model, batch = language_model(pick).train(), pick.choice([2, 4, 8, 16])
    if pick.random() < 0.25:
        model.gradient_checkpointing_enable({"use_reentrant": False, "preserve_rng_state": False})
    optimizer = torch.optim.AdamW(model.parameters(), foreach=pick.random() < 0.5)
    longest = pick.choice([256, 512, 1024])
    for length in sides(pick, longest // 6, longest):
        text = torch.zeros(batch, length, dtype=torch.long)
        model(text, labels=text, use_cache=False).loss.backward()
        optimizer.step()
        optimizer.zero_grad()


def images(pick: random.Random) -> None:
    model = torchvision.models.get_model(pick.choice(IMAGE_MODELS.split()))
    model.train(pick.random() < 0.75)
    batch, widest = pick.choice([8, 16, 32, 64]), pick.choice([224, 320, 448])
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    for side in sides(pick, widest * 2 // 5, widest):
        with torch.set_grad_enabled(model.training):
            scores = model(torch.zeros(batch, 3, side, side))
        if model.training:
            scores.sum().backward()
            optimizer.step()
            optimizer.zero_grad()


KINDS: dict[str, Callable[[random.Random], None]] = {
    "train": train,
    "images": images,
    "long-prompt": lambda pick: generate(pick, 700, pick.randrange(40, 160)),
    "long-answer": lambda pick: generate(pick, 80, pick.randrange(200, 600)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("seeds", type=int, nargs="+")
    arguments = parser.parse_args()
    transformers.logging.set_verbosity_error()
    for seed in arguments.seeds:
        name = f"{arguments.kind}-{seed}"
        with torch.device("meta"), Recorder() as recorder:
            KINDS[arguments.kind](random.Random(name))
        (arguments.folder / f"{name}.trace").write_text("\n".join(recorder.lines) + "\n")


if __name__ == "__main__":
    main()
