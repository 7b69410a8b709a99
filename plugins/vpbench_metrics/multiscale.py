"""MS-SSIM, through the torchmetrics adapter."""

from torchmetrics import Metric
from torchmetrics.image import MultiScaleStructuralSimilarityIndexMeasure

from vpbench.api import TorchMetric


class MultiScaleSSIM(TorchMetric):
    def build(self) -> Metric:
        return MultiScaleStructuralSimilarityIndexMeasure(data_range=1.0, sync_on_compute=False)
