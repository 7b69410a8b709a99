"""Samplers whose ε is a function of progress alone."""

import math

from vpbench.api import Probe, Sampler
from vpbench_samplers import Shape


def ramp(progress: float, shape: Shape, start: float, end: float, span: tuple[float, float], tau: float) -> float:
    begin, finish = span
    if progress < begin:
        return start
    if progress >= finish:
        return end
    if shape == "linear":
        left = (finish - progress) / (finish - begin)
    elif shape == "exponential":  # k^i
        left = math.exp((begin - progress) / tau)
    else:  # k / (k + exp(i/k)) is a logistic curve; this one is centred on the span
        left = (1 - math.tanh((progress - (begin + finish) / 2) / (2 * tau))) / 2
    return end + (start - end) * left


class Teacher(Sampler):
    def future(self, progress: float, probe: Probe) -> float:
        return 1.0


class Scheduled(Sampler):
    def future(self, progress: float, probe: Probe) -> float:
        o = self.options
        return ramp(progress, o.shape, o.start, o.end, o.span, o.tau)


class Reverse(Sampler):
    def context(self, progress: float) -> float:
        o = self.options
        return ramp(progress, o.context_shape, o.context_start, o.context_end, o.context_span, o.context_tau)


class Both(Scheduled, Reverse):
    pass
