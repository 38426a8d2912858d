"""Judges many cases against eager PyTorch, each in a process of its own."""

import argparse
import collections
import logging
import multiprocessing.connection
import os
import resource
import signal
import sys
import warnings

import torch
from torch.utils._pytree import tree_leaves

SECONDS, BYTES = 180, 10 << 30


class Verdict(Exception):
    """Takes a word and a reason. `skipped` means that PyTorch itself cannot do it."""


def line_of(error):
    return f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"


def attempt(word, work):
    try:
        return work()
    except Verdict:
        raise
    except Exception as error:
        raise Verdict(word, line_of(error)) from None


def tensors_in(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _judge_alone(judge, name, pipe):
    signal.alarm(SECONDS)
    resource.setrlimit(resource.RLIMIT_DATA, (BYTES, BYTES))
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    torch.manual_seed(0)
    # If the process dies, the last of these is its verdict.
    pipe.send(("skipped", "PyTorch ran out of time or memory"))

    def announce():
        signal.alarm(SECONDS)
        pipe.send(("crashed", "or ran out of time"))

    try:
        pipe.send((judge(name, announce), ""))
    except Verdict as verdict:
        pipe.send(verdict.args)


def run(names, judge, good, least_share):
    """`judge` takes a name, and a function to call before Ingot is used. It gives a word."""
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", choices=[[], *names], metavar="NAME")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    torch.set_num_threads(1)
    os.environ["INGOT_CACHE_MB"] = "0"
    waiting, running, counts = list(options.names or names), {}, collections.Counter()
    context = multiprocessing.get_context("fork")
    while waiting or running:
        while waiting and len(running) < options.jobs:
            name, (reader, writer) = waiting.pop(0), context.Pipe(False)
            process = context.Process(target=_judge_alone, args=(judge, name, writer))
            process.start()
            running[process.sentinel] = name, process, reader, writer
        for sentinel in multiprocessing.connection.wait(running):
            name, process, reader, _ = running.pop(sentinel)
            process.join()
            while reader.poll():
                word, reason = reader.recv()
            counts[word] += 1
            print(f"{word:9} {name} {reason}", flush=True)
    judged = counts.total() - counts["skipped"]
    share = sum(counts[word] for word in good) / max(judged, 1)
    print(f"{share:.1%} of {judged} match:", ", ".join(f"{n} {w}" for w, n in counts.most_common()))
    sys.exit(share < least_share or counts["wrong"] + counts["crashed"] > 0)
