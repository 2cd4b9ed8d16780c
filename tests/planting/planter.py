"""Runs the bundled workloads with faults planted, inside a cell that has real torch.

torch is imported once and each planting gets a forked process. Each outcome is printed as a line of
JSON, with the lines of source that its tracebacks passed through.
"""

import argparse
import importlib
import json
import multiprocessing
import os
import re
import sys
import tempfile

import faults
import torch


def run_workload(planting, output):
    for descriptor in (1, 2):
        os.dup2(output.fileno(), descriptor)
    torch.set_num_threads(1)
    workload = importlib.import_module(planting.workload)
    sys.argv[1:] = faults.ARGUMENTS.get(planting.workload, [])
    planting.plant(workload)
    workload.main()


def outcome(planting):
    with tempfile.TemporaryFile("w+") as output:
        context = multiprocessing.get_context("fork")
        process = context.Process(target=run_workload, args=(planting, output))
        process.start()
        process.join()
        output.seek(0)
        text = output.read()
    met = process.exitcode == planting.code and re.search(planting.said, text)
    frames = re.findall(r'(\w+\.py)", line (\d+)', text)
    return {
        "name": planting.name,
        "problem": None if met else f"exit code {process.exitcode} after {text[-600:]}",
        "lines": sorted({f"{file}:{line}" for file, line in frames}),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="keep the plantings with this in their names")
    parser.add_argument("--without", help="leave out those with this in their names")
    options = parser.parse_args()
    # The first optimizer imports much of torch, which every fork would otherwise do again.
    torch.optim.SGD([torch.ones(1)], lr=1)
    for planting in faults.PLANTINGS:
        left_out = options.without and options.without in planting.name
        if options.only in planting.name and not left_out:
            print("OUTCOME", json.dumps(outcome(planting)), flush=True)


if __name__ == "__main__":
    main()
