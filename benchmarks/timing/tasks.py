"""Each task as a command and as a function, on inputs of several sizes, beside its peer."""

from statistics import median

import tomolens as tl
from benchmarks.timing import peers
from benchmarks.timing.costs import call_cost, command_cost, duration, seconds, table
from tomolens.core.arrays import block_means

_THINNEST_SEARCHED, _PAIRS = 5, 3


class Ladder:
    """One task's table, a row for each study. `least` is the first, and warms up every later call."""

    def __init__(self, inputs, command, call, family, least=1):
        self._inputs, self._command, self._call, self._family = inputs, command.split(), call, family
        self._least, self._rows, self.costs = family.made(least), {}, {}
        self.add(self._least, repeats=2)

    def command(self, study, *options, repeats=1):
        name, *own = self._command
        return min(command_cost(name, study.path, self._inputs.out(), *own, *options) for _ in range(repeats))

    def add(self, study, call=True, share=False, repeats=1):
        """Returns the command's cost. `share` also runs it without its report."""
        if study not in self.costs:
            whole = self.command(study, repeats=repeats)
            self.costs[study] = whole, call_cost(self._call, study.path, self._least.path) if call else None
            self._rows[study] = [study, *(cost or "" for cost in self.costs[study]), "", ""]
        if share:
            # One run differs from the next by more than a report takes.
            runs = [(self.command(study), self.command(study, "--no-report")) for _ in range(_PAIRS)]
            share = median(report.seconds / plain.seconds for report, plain in runs) - 1
            self._rows[study][3] = f"{share:+z.0%}"
        return self.costs[study][0]

    def add_tenfold(self, base, call=True):
        self.add(base)
        long = self._family.tenfold(base)
        self.add(long, call)
        pairs = zip(self.costs[base], self.costs[long], strict=True)
        self._rows[long][4] = "; ".join(f"{b.seconds / a.seconds:.1f}" for a, b in pairs if b)

    def text(self, *lines):
        heads = ["Input", f"`tomolens {' '.join(self._command)}`", f"`{self._call}`", "Report", "Growth"]
        return "\n\n".join([table(heads, self._rows.values()), "\n".join(f"- {line}" for line in lines)])


def nodules(inputs):
    ladder, cost = _detector(inputs, "nodules", "tl.find_nodules(scan)")
    window = (16, 32, 32) if inputs.quick else (40, 96, 96)
    peer = peers.retinanet_seconds(tl.read(inputs.chest.usual.path), window)
    method = f"scaled up from a window of {' x '.join(map(str, window))}"
    return ladder.text(_against("MONAI's RetinaNet", peer, method, cost))


def bones(inputs):
    ladder, cost = _detector(inputs, "bones", "tl.find_bone_lesions(scan)")
    return ladder.text(_against_slices(inputs, "FCN-8s", cost, repeats=2))


def _detector(inputs, command, call):
    chest = inputs.chest
    ladder = Ladder(inputs, command, call, chest, _THINNEST_SEARCHED)
    ladder.add_tenfold(chest.made(_THINNEST_SEARCHED))
    cost = ladder.add(chest.usual, share=True)
    ladder.add_tenfold(chest.usual, call=False)
    return ladder, cost


def denoise(inputs):
    ladder, cost = _slicewise(inputs, "denoise", "tl.denoise(scan)", inputs.chest, 128)
    return ladder.text(_against_slices(inputs, "RED-CNN", cost))


def sharpen(inputs):
    ladder, cost = _slicewise(inputs, "sharpen", "tl.sharpen(scan)", inputs.chest, 128)
    plain = command_cost("denoise", inputs.chest.usual.path, inputs.out())
    return ladder.text(_baseline("`tomolens denoise`", plain, cost))


def simulate(inputs):
    ladder, cost = _slicewise(inputs, "simulate", "tl.simulate_dose(scan)", inputs.chest, 128)
    plain = command_cost("convert", inputs.chest.usual.path, inputs.out())
    return ladder.text(_baseline("Reading and writing alone, with `tomolens convert`", plain, cost))


def slices(inputs):
    abdomen = inputs.abdomen
    ladder, cost = _slicewise(
        inputs, "upscale --slice-mm 1.25", "tl.upscale(scan, slice_mm=1.25)", abdomen, 64
    )
    plain = ladder.command(abdomen.usual, "--model", "cubic")
    return ladder.text(_baseline("With `--model cubic`", plain, cost))


def _slicewise(inputs, command, call, family, side):
    ladder = Ladder(inputs, command, call, family)
    cost = ladder.add(family.usual, share=True)
    ladder.add_tenfold(family.made(side=side))
    return ladder, cost


def upscale(inputs):
    chest = inputs.chest
    ladder = Ladder(inputs, "upscale --scale 2", "tl.upscale(scan, 2)", chest)
    ladder.add(chest.made(max(chest.usual.slices // 10, 1)), share=True)
    ladder.add(chest.usual, call=False)
    ladder.add_tenfold(chest.made(side=64))
    hu = block_means(chest.scan.hu[len(chest.scan) // 2], 16 if inputs.quick else 4)
    small = tl.Scan.from_array(hu, (2.5, 2.8, 2.8))
    peer, ours = peers.slice_seconds("RDN", hu), seconds(lambda: tl.upscale(small, 4), 9)
    return ladder.text(
        f"Four times, of one {len(hu)} x {len(hu)} slice: `tl.upscale` {duration(ours)}; "
        f"RDN {duration(peer)}, {_times(peer / ours)}",
    )


def long(inputs):
    study = inputs.chest.made(2, times=2) if inputs.quick else inputs.chest.made(125, times=16)
    cost = command_cost("denoise", study.path, inputs.out())
    return f"`tomolens denoise` of {study}: {cost}."


def _against_slices(inputs, name, cost, repeats=1):
    scan = inputs.chest.scan
    hu = scan.hu[len(scan) // 2]
    one = peers.slice_seconds(name, hu[:64, :64] if inputs.quick else hu, repeats)
    return _against(name, one * inputs.chest.usual.slices, f"at {duration(one)} a slice", cost)


def _against(name, peer_seconds, method, cost):
    return f"{name}, {method}: {duration(peer_seconds)}, {_times(peer_seconds / cost.seconds)}"


def _times(ratio):
    return f"which is {ratio:.0f} times as long."


def _baseline(name, plain, cost):
    return f"{name}: {plain}. The task takes {cost.seconds / plain.seconds:.1f} times as long."
