"""check.py SRC PAGE: prints each import that breaks the order in SRC/core/lib.rs, or that joins the
native and the legacy exports, and each module that PAGE's table misplaces. Test code may use any layer."""

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

# A lock waits in a system call, which fails with an error, which each thread keeps under a key.
KNOT = {"error", "sync", "sys"}
# Never called: the reference only keeps the exit hook in a static library.
LINKER_ANCHOR = "black_box(&crate::process::ON_EXIT)"
MACROS = {"fail": "error"}
NOT_CODE = re.compile(r"""//[^\n]*|/\*.*?\*/|'(?:\\.|[^'\\])'|"(?:\\.|[^"\\])*\"""", re.DOTALL)


def code_of(file: Path) -> str:
    """Without comments, literals or a module of tests, and with its lines where they were."""
    code = NOT_CODE.sub(lambda found: "\n" * found[0].count("\n"), file.read_text())
    code = code.replace(LINKER_ANCHOR, "")
    return re.sub(r"#\[cfg\(test\)\]\nmod \w+ \{.*?\n\}", "", code, flags=re.DOTALL)


def first_names(tree: str) -> Iterator[str]:
    """Of `a::b` or `{a::{b, c}, d}`, whatever follows it: a, and d."""
    depth, is_first = 0, True
    for token in re.finditer(r"\w+|\S", tree):
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if is_first and token[0] not in "{}":
            yield token[0]
        is_first = depth == 1 and token[0] in "{,"
        if depth == 0:
            return


def imports(crate: Path, module: str) -> Iterator[tuple[str, str]]:
    """Each place where a module names another of its crate, and that one's name."""
    files = [*crate.glob(f"{module}.rs"), *crate.glob(f"{module}/**/*.rs")]
    for file in sorted([*files, *crate.glob(f"{module}/*.txt")]):
        parts = file.relative_to(crate).with_suffix("").parts
        if "tests" in parts:
            continue
        code, depth = code_of(file), len(parts) - (parts[-1] == "mod")
        for path in re.finditer(rf"\b(crate::|(?<!::)(super::){{{depth}}})", code):
            line = code.count("\n", 0, path.start()) + 1
            for name in first_names(code[path.end() :]):
                yield f"{file.relative_to(crate.parent)}:{line}", MACROS.get(name, name)


def read_layers(core: Path) -> dict[str, int]:
    sections = re.split(r"^// Layer \d", (core / "lib.rs").read_text(), flags=re.MULTILINE)[1:]
    # A module behind a `cfg` is for tests.
    return {
        module: layer
        for layer, section in enumerate(sections)
        for attributes, module in re.findall(r"^((?:#.*\n)*)(?:pub\S* )?mod (\w+);", section, re.MULTILINE)
        if "#[cfg(" not in attributes
    }


def check_page(page: Path, layers: dict[str, int]) -> Iterator[str]:
    rows = re.findall(r"^\| (\d) \|(.*?)\|", page.read_text(), re.MULTILINE)
    listed = {name: int(layer) for layer, names in rows for name in re.findall(r"`(\w+)`", names)}
    for module in sorted(listed.keys() | layers.keys()):
        if listed.get(module) != layers.get(module):
            yield f"{page.name} has {module} in layer {listed.get(module)}, not {layers.get(module)}"


def check_core(core: Path, layers: dict[str, int]) -> Iterator[str]:
    if not KNOT <= layers.keys():
        yield "core/lib.rs does not list the layers"
    order: TopologicalSorter[str] = TopologicalSorter()
    for module, layer in layers.items():
        for place, used in imports(core, module):
            if used == "*":
                yield f"{place}: {module} imports every layer"
            elif layers.get(used, layer) > layer:
                yield f"{place}: {module}, of layer {layer}, uses {used}, of layer {layers[used]}"
            elif used != module and not {module, used} <= KNOT:
                order.add(*("sys" if name in KNOT else name for name in (module, used)))
    try:
        order.prepare()
    except CycleError as error:
        yield f"these use each other: {', '.join(sorted(set(error.args[1])))}"


def check_exports(src: Path) -> Iterator[str]:
    for module, other in ("native", "legacy"), ("legacy", "native"):
        for place, used in imports(src, module):
            if used in (other, "*"):
                yield f"{place}: {module} uses {other}"


if __name__ == "__main__":
    src, page = map(Path, sys.argv[1:])
    layers = read_layers(src / "core")
    faults = [*check_core(src / "core", layers), *check_exports(src), *check_page(page, layers)]
    sys.exit("\n".join(faults) or 0)
