"""The report's picture of a ranker."""

from functools import partial

from stagewise.report.outputs import Outputs
from stagewise.report.pictures import Picture, picture
from stagewise.report.plots import Axes
from stagewise.tasks.evaluation import Evaluation
from stagewise.tasks.prediction_bins import PredictionBins

_POINTS = 20
_CAPTION = "Relevance against score. A dot is the mean of a group of rows, from any queries."


class RankingOutputs(Outputs):
    """A ranker's one output is a score, which is on no scale of the labels."""

    @property
    def task(self) -> str:
        return "ranking within queries"

    def against_truth(self, evaluation: Evaluation) -> list[Picture]:
        return [picture(_CAPTION, partial(_draw_relevance, bins)) for bins in evaluation.bins]

    def measure(self, at: int | None) -> str:
        return "score"


def _draw_relevance(bins: PredictionBins, ax: Axes) -> None:
    bins = bins.merged(_POINTS)
    ax.plot(bins.predicted, bins.actual, "o-", markersize=4)
    ax.set(xlabel="score", ylabel="mean label")
