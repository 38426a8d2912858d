"""Makes a random program, by trying steps in eager mode and keeping those that it accepts."""

import contextlib
import math
import random
import re
from dataclasses import dataclass

import data
import steps
import torch
from torch.utils.checkpoint import checkpoint

NAMES = {"torch": torch, "F": torch.nn.functional, "math": math, "inf": math.inf}
MOST_ELEMENTS = 5000


@dataclass
class Call:
    size: int  # The dynamic size.
    number: object  # The argument `k`.


def _overlaps_itself(x):
    """True also for some tensors that do not."""
    reach = 1
    for stride, size in sorted(zip(x.stride(), x.shape, strict=True)):
        if size > 1 and stride < reach:
            return True
        reach += stride * (size - 1)
    return False


class Program:
    def __init__(self, seed):
        dice = self._dice = random.Random(seed)
        self.seed = seed
        sizes = [None, *dice.choices([1, 2, 3, 4, 5, 8, 17], k=dice.choice([0, 1, 1, 1, 2]))]
        self.inputs = [data.Input.choose(dice, sizes) for _ in range(dice.randint(1, 3))]
        # PyTorch compiles anew for a size of 0 or 1, unless the size is marked as unbacked.
        self.sizing = dice.choice(["static"] * 4 + ["dynamic", "unbacked"])
        chosen = {
            "static": [dice.choice([0, 1, 2, 3, 4, 5, 8, 11, 33])],
            "dynamic": [dice.choice([6, 7, 9]), dice.choice([2, 3])],
            "unbacked": [6, 1, 0],
        }
        numbers = dice.choice([[2, 3, -5], [0.3] * 3, [1.7, 0.1, 0.1]])
        self.calls = list(map(Call, chosen[self.sizing], numbers))
        self.lines = []
        self.draws = []
        self._tensors = [f"a{index}" for index in range(len(self.inputs))]
        self._parameters = ", ".join([*self._tensors, "k"])
        # For empty tensors eager mode accepts even ops that their type lacks.
        trials = self.calls + [Call(2, numbers[0])] * (self.calls[0].size == 0)
        self._scopes = [
            {**NAMES, "k": call.number}
            | {f"a{i}": each.make(call.size)[1] for i, each in enumerate(self.inputs)}
            for call in trials
        ]
        for _ in range(dice.randint(2, 7)):
            [family] = dice.choices(list(steps.WEIGHTS), list(steps.WEIGHTS.values()))
            any(self._try_step(family) for _ in range(20))
            if dice.random() < (0.3 if family is steps.DRAWS else 0.02):
                self.lines.append("torch._dynamo.graph_break()")
        text = "\n".join(self.lines)
        self.results = [
            name
            for name in self._tensors
            if (name[0] == "v" and len(re.findall(rf"\b{name}\b", text)) == 1)
            or dice.random() < 0.2
        ] or self._tensors[-1:]

        self.has_gradients = dice.random() < 0.4
        self.reentrant = dice.choice([None, True, False]) if self.draws else None
        if re.search(r"_\(|\] \S?= |out=", re.sub(r"r\d+ = .*", "", text)):
            self.reentrant = None  # Checkpointing would repeat the mutation.
        try:
            for call in self.calls:
                self.run(self.function(), call)
        except RuntimeError:
            self.has_gradients = False

    def _try_step(self, family):
        dice = self._dice
        step = dice.choice(family.strip().splitlines())
        step = re.sub("«(.*?)»", lambda found: dice.choice(found[1].split("|")), step)
        x, y, z = (dice.choice(self._tensors + self._tensors[-2:] * 2) for _ in range(3))
        rank = max(self._scopes[0][x].ndim, 1)
        value, draw = f"v{len(self.lines)}", f"r{len(self.lines)}"
        if family is steps.MUTATIONS:
            if any(_overlaps_itself(scope[x]) for scope in self._scopes):
                return False
            # Reading memory that is being written would depend on the order of eager mode's loops.
            y, z = (f"{name}.clone()" if self._share(name, x) else name for name in (y, z))
        holes = {"x": x, "y": y, "z": z, "r": draw, "t": dice.choice(data.FLOATS + data.OTHERS)}
        holes |= {name: dice.randrange(-rank, rank) for name in "de"}
        holes |= {name: dice.randint(-2, 3) for name in "ij"}
        holes |= {name: dice.choice([*data.NUMBERS, "k", "k"]) for name in "su"}
        lines = step.format(**holes).split("; ")
        if family is not steps.MUTATIONS:
            lines = [f"{a} = {b}" for a, b in zip([draw, value][-len(lines) :], lines, strict=True)]
        try:
            for scope in self._scopes:
                shape = scope[x].shape
                if "out=" in step and torch.broadcast_shapes(*self._shapes(scope, y, z)) != shape:
                    return False
                exec("\n".join(lines), scope)
        except (RuntimeError, IndexError, TypeError, ValueError, OverflowError, AssertionError):
            return False
        if family is not steps.MUTATIONS:
            made = [scope[value] for scope in self._scopes]
            if len({each.ndim for each in made}) > 1 or made[0].numel() > MOST_ELEMENTS:
                return False
            self._tensors.append(value)
        self.lines += lines
        self.draws += [draw] * (family is steps.DRAWS)
        return True

    @staticmethod
    def _shapes(scope, *tensors):
        return [eval(each, scope).shape for each in tensors]

    def _share(self, first, second):
        return any(torch._C._is_alias_of(scope[first], scope[second]) for scope in self._scopes)

    def text(self, replays=False):
        """With `replays` it takes the random tensors as arguments, and draws none."""
        lines = [line for line in self.lines if not (replays and line.split()[0] in self.draws)]
        parameters = ", ".join([self._parameters, *self.draws * replays])
        ending = f"return {', '.join(self.results + self.draws)},"
        return "\n    ".join([f"def f({parameters}):", *lines, ending])

    def function(self, replays=False):
        scope = dict(NAMES)
        exec(self.text(replays), scope)
        return scope["f"]

    def run(self, function, call, draws=(), noise=None):
        """All that a caller can see afterwards, by name: results, inputs' memory and gradients."""
        wholes, arguments = zip(*(each.make(call.size) for each in self.inputs), strict=True)
        arguments, leaves = list(arguments), {}
        seen = {f"the memory of a{i}": whole for i, whole in enumerate(wholes)}
        for index, each in enumerate(self.inputs):
            if self.has_gradients and each.dtype.is_floating_point:
                leaves[index] = arguments[index].detach().requires_grad_()
                # Unlike a leaf, the copy may be changed in place.
                arguments[index] = seen[f"a{index} afterwards"] = leaves[index].clone()
            if self.sizing == "unbacked" and each.shape[:1] == [None]:
                torch._dynamo.decorators.mark_unbacked(arguments[index], 0, shape_id="size")
        arguments += [call.number, *draws]
        with noise or contextlib.nullcontext():
            # A reentrant checkpoint makes more results ask for gradients, so replays use it too.
            if leaves and (self.reentrant or (self.reentrant is False and not draws)):
                results = checkpoint(function, *arguments, use_reentrant=self.reentrant)
            else:
                results = function(*arguments)
        seen |= zip(self.results + self.draws, results, strict=True)
        ends = [x for x in results[: len(self.results)] if x.requires_grad]
        if ends:
            generator = torch.Generator().manual_seed(self.seed)
            pulls = [torch.randn(x.shape, generator=generator).to(x.dtype) for x in ends]
            with noise.for_backward() if noise else contextlib.nullcontext():
                torch.autograd.backward(ends, pulls)
        for index, leaf in leaves.items():
            # A compiled graph gives zeros where eager mode gives no gradient.
            gradient = torch.zeros_like(leaf) if leaf.grad is None else leaf.grad
            seen[f"the gradient of a{index}"] = gradient
        return {name: x.detach() for name, x in seen.items()}

    def __str__(self):
        facts = [f"a{index}: {each}" for index, each in enumerate(self.inputs)]
        facts += [f"{self.sizing} {self.calls}, gradients: {self.has_gradients}"]
        facts += [f"checkpoint(use_reentrant={self.reentrant})"] * (self.reentrant is not None)
        return "\n".join([*(f"# {fact}" for fact in facts), self.text()])
