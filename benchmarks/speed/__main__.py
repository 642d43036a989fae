"""Time pacrobust against its rivals on the same model, data and threads."""

import argparse
import json
import sys
import traceback
from pathlib import Path

import attrs
import torch

import pacrobust as pr
from benchmarks.speed import harness, tables
from benchmarks.speed.cases import Finding, hold, select
from pacrobust.core import device as devices


def parse_arguments() -> argparse.Namespace:
    """Read the command line."""
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--only", action="append", metavar="GLOB", help="cases; may be repeated")
    parser.add_argument("--device", default="auto", metavar="D", help="cpu, cuda, cuda:1 or mps")
    parser.add_argument("--threads", type=_count, metavar="N", help="default: torch's choice")
    parser.add_argument(
        "--run",
        type=Path,
        metavar="FOLDER",
        help="a finished cifar10-mini run (default: train one in runs/speed)",
    )
    parser.add_argument("--data", type=Path, metavar="DIR", help="the folder that holds CIFAR-10")
    parser.add_argument("--repeats", type=_count, metavar="N", help="default: each case's own")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine, on 1 thread")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the findings here")
    return parser.parse_args()


def _count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def main() -> int:
    """Print the tables. The status is 1 if a case failed to run; a missed target is a finding."""
    arguments = parse_arguments()
    if arguments.threads:
        torch.set_num_threads(arguments.threads)
    bench = harness.Bench(
        device=devices.select(arguments.device),
        data=arguments.data,
        run=arguments.run,
        repeats=arguments.repeats,
        cpu_time=arguments.cpu_time,
    )
    if bench.cpu_time and bench.device.type != "cpu":
        raise pr.InputError("--cpu-time does not see a GPU's work. Drop it, or add --device cpu.")
    cases = select(arguments.only or ["*"], bench.device)
    print(tables.conditions(bench), flush=True)
    findings = {}
    for case in cases:
        print(case.name, file=sys.stderr)
        try:
            findings[case.name] = hold(case, bench)
        except pr.InputError:
            raise
        except Exception as error:  # one rival's failure must not cost the other cases' minutes
            traceback.print_exc()
            verdict = harness.Verdict("the case", "runs", repr(error)[:60], False)
            findings[case.name] = Finding("", {}, [verdict])
    judged = [(name, verdict) for name, each in findings.items() for verdict in each.verdicts]
    print(f"\n## Targets\n\n{tables.verdicts(judged)}")
    if arguments.json:
        document = {name: attrs.asdict(each) for name, each in findings.items()}
        arguments.json.write_text(json.dumps(document, default=bool), encoding="utf-8")
    return int(not all(each.contenders for each in findings.values()))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except pr.InputError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
