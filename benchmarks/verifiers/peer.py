"""auto_LiRPA's side, run by the Python of its own environment: `python peer.py FOLDER`.

It reads case.json and case.safetensors there, and writes theirs.safetensors.
"""

import json
import sys
import time
from pathlib import Path

import torch
from auto_LiRPA import BoundedModule, BoundedTensor, PerturbationLpNorm
from safetensors.torch import load_file, save_file
from torch import nn


def main(folder: Path) -> None:
    """Bound every margin at each batch size. Building the bounded module is not timed."""
    case = json.loads((folder / "case.json").read_text(encoding="utf-8"))
    given = load_file(folder / "case.safetensors")
    torch.set_num_threads(1)
    network = nn.Sequential(*(getattr(nn, name)(*args) for name, *args in case["layers"])).eval()
    network.requires_grad_(False).load_state_dict({k: given[k] for k in network.state_dict()})
    torch.testing.assert_close(network(given["images"]), given["logits"], rtol=1e-3, atol=1e-3)
    bounded = BoundedModule(network, given["images"][:1], bound_opts={"conv_mode": "patches"})

    @torch.no_grad()
    def margins(part: slice) -> torch.Tensor:
        box = PerturbationLpNorm(norm=torch.inf, x_L=given["lower"][part], x_U=given["upper"][part])
        images, rows = BoundedTensor(given["images"][part], box), given["differences"][part]
        return bounded.compute_bounds(x=(images,), C=rows, method="CROWN", bound_upper=False)[0]

    found, count = {}, len(given["images"])
    for size in case["batch_sizes"]:
        times = []
        while sum(times) < case["seconds"] or not times:
            started = time.process_time()
            parts = [margins(slice(start, start + size)) for start in range(0, count, size)]
            times.append(time.process_time() - started)
        found |= {f"margins {size}": torch.cat(parts), f"seconds {size}": torch.tensor(min(times))}
    save_file(found, folder / "theirs.safetensors")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
