"""Prints a made-up device trace: synthetic.py KIND SEED [--fixed] [--steps N].

The seed picks the model and the shape of each step. With --fixed every step has the same shape.
A line `# step` comes before each.
"""

import argparse
import random
from collections.abc import Callable, Iterator


class Recorder:
    def __init__(self) -> None:
        self.lines: list[str] = []

    def new(self, floats: int) -> int:
        slot = len(self.lines)
        self.lines.append(f"a {slot} {4 * floats}")
        return slot

    def free(self, *slots: int) -> None:
        self.lines.extend(f"f {slot}" for slot in slots)

    def chain(self, value: int, *sizes: int) -> int:
        """Operations that each consume the one before."""
        for size in sizes:
            result = self.new(size)
            self.free(value)
            value = result
        return value


# A layer's weights, its output, and a temporary.
Layer = tuple[int, int, int]


def training(out: Recorder, shapes: Iterator[list[Layer]]) -> None:
    """Forward, backward and Adam, whose state is made in the first step."""
    weights: list[int] = []
    for step, layers in enumerate(shapes):
        weights = weights or [out.new(size) for size, _, _ in layers if size]
        out.lines.append("# step")
        saved = [out.chain(out.new(scratch), output) for _, output, scratch in layers]
        flowing, gradients = out.new(1), []
        for (size, output, scratch), kept in zip(reversed(layers), reversed(saved), strict=True):
            flowing = out.chain(flowing, scratch, output)
            if size:
                gradients.append((out.new(size), size))
            out.free(kept)
        out.free(flowing)
        for _, size in gradients:
            if step == 0:
                weights += [out.new(size), out.new(size)]
            out.free(out.chain(out.new(size), size))
        out.free(*(slot for slot, _ in gradients))


def train(out: Recorder, model: random.Random, steps: list[float]) -> None:
    width, depth = model.choice([384, 512, 768, 1024]), model.choice([4, 6, 12, 16])
    batch, words = model.choice([4, 8, 16]), model.choice([8000, 32000, 50257])
    longest = model.choice([256, 512, 1024])

    def layers(length: int) -> list[Layer]:
        rows = batch * length
        plain, scores = rows * width, rows * length * width // 64
        norm = (width, plain, rows)
        attention = [norm, (3 * width**2, 3 * plain, plain), (0, scores, scores)]
        feed = [(width**2, plain, plain), norm, (4 * width**2, 4 * plain, plain)]
        block = [*attention, *feed, (0, 4 * plain, 1), (4 * width**2, plain, plain)]
        ends = [(words * width, rows * words, plain), (0, rows * words, rows)]
        return [(words * width, plain, rows), *block * depth, *ends]

    training(out, (layers(int(longest * (0.15 + 0.85 * share))) for share in steps))


def vision(out: Recorder, model: random.Random, steps: list[float]) -> None:
    batch, first = model.choice([8, 16, 32, 64]), model.choice([32, 48, 64, 96])
    depths, widest = [model.randint(2, 6) for _ in range(4)], model.choice([224, 320, 448])

    def layers(side: int) -> Iterator[Layer]:
        for stage, depth in enumerate(depths):
            channels = first << stage
            image = batch * channels * (side >> stage + 1) ** 2
            yield from [(9 * channels**2, image, image // 2), (channels, image, channels)] * depth

    training(out, (list(layers(int(widest * (0.4 + 0.6 * share)))) for share in steps))


def decode(out: Recorder, model: random.Random, steps: list[float]) -> None:
    """Each step is a prompt, then tokens that each replace the cache with a longer one."""
    width, depth = model.choice([512, 768, 1024]), model.choice([6, 8, 12])
    batch, words = model.choice([8, 16, 32]), model.choice([8000, 32000])
    for size in [words, *[3 * width, width, 4 * width, 4 * width] * depth]:
        out.new(size * width)
    for share in steps[:2] if len(set(steps)) > 1 else steps:
        out.lines.append("# step")
        prompt, row = int(16 + 200 * share), batch * width
        cache = [out.new(row * prompt) for _ in range(2 * depth)]
        for length in range(prompt + 1, prompt + 100):
            value = out.new(row)
            for index in range(0, len(cache), 2):
                value = out.chain(value, row, batch, 3 * row)
                grown = [out.new(row * length), out.new(row * length)]
                out.free(*cache[index : index + 2])
                cache[index : index + 2] = grown
                scores = row * length // 64
                value = out.chain(value, scores, scores, row, row, 4 * row, 4 * row, row)
            out.free(out.chain(value, batch * words, batch))
        out.free(*cache)


def chat(out: Recorder, model: random.Random, steps: list[float]) -> None:
    """Like `decode`, with a cache of long prompts and large batches, in as few as two layers."""
    width, depth = model.choice([768, 1024, 2048, 4096]), model.choice([2, 4, 6, 8, 12, 24])
    batch, together = model.choice([8, 16, 32, 64]), model.choice([1, 2])
    tokens, row = model.randrange(50, 300), batch * width
    for size in [16000, *[3 * width // 2, width // 2, 2 * width, 2 * width] * depth]:
        out.new(size * width)
    for share in steps[: model.choice([1, 2, 4])] if len(set(steps)) > 1 else steps:
        out.lines.append("# step")
        prompt, cache = int(20 + 580 * share), []
        for _ in range(depth):
            before, key, value, after = (out.new(row * prompt) for _ in range(4))
            out.free(before, after)
            cache += [key, value]
        for length in range(prompt + 1, prompt + tokens):
            value, scores = out.new(row), row * length // 64
            for index in range(0, len(cache), together):
                value = out.chain(value, 3 * row)
                grown = [out.new(row * length) for _ in range(together)]
                out.free(*cache[index : index + together])
                cache[index : index + together] = grown
                value = out.chain(value, scores, scores, row)
            out.free(out.chain(value, batch * 64000))
        out.free(*cache)


def scatter(out: Recorder, model: random.Random, steps: list[float]) -> None:
    """Random sizes with random lifetimes, in the same order in each step."""
    count, most_live = model.choice([60, 150, 400]), model.choice([10, 30, 80])
    least, most = model.choice([10, 16, 18]), model.choice([23, 25, 27])
    script = [(2 ** model.uniform(least, most), model.randrange(most_live)) for _ in range(count)]
    for share in steps:
        out.lines.append("# step")
        live: dict[int, int] = {}
        for floats, place in script:
            new = out.new(int(floats * (0.5 + 0.5 * share)))
            if place in live:
                out.free(live[place])
            live[place] = new
        out.free(*live.values())


KINDS: dict[str, Callable[[Recorder, random.Random, list[float]], None]] = {
    "train": train,
    "vision": vision,
    "decode": decode,
    "chat": chat,
    "scatter": scatter,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("seed", type=int)
    parser.add_argument("--fixed", action="store_true")
    parser.add_argument("--steps", type=int, default=20)
    arguments = parser.parse_args()
    generator, out = random.Random(arguments.seed), Recorder()
    steps = [generator.random() for _ in range(arguments.steps)]
    model = random.Random(f"model {arguments.seed}")
    KINDS[arguments.kind](out, model, steps[:1] * len(steps) if arguments.fixed else steps)
    print("\n".join(out.lines))


if __name__ == "__main__":
    main()
