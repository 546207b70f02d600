"""Models as users write them."""

from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from torch import nn


def linear_end(n_channels, n_samples, n_classes):
    return nn.Sequential(
        nn.Conv1d(n_channels, 8, 25, 25), nn.Dropout(), nn.Flatten(), nn.Linear(8 * (n_samples // 25), n_classes)
    )


def softmax_end(n_channels, n_samples, n_classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(n_channels * n_samples, n_classes), nn.LogSoftmax(dim=1))


class Waits(nn.Linear):
    """It reads a value back from the device, which no CUDA graph can do."""

    def forward(self, x):
        return super().forward(x.flatten(1) / x.abs().max().item()).tanh()


def waits(n_channels, n_samples, n_classes):
    return Waits(n_channels * n_samples, n_classes)


def riemannian():
    from pyriemann.estimation import Covariances
    from pyriemann.tangentspace import TangentSpace

    return make_pipeline(Covariances(), TangentSpace(), LogisticRegression())


def mne_csp(n_channels, n_samples, n_classes):
    from mne.decoding import CSP

    return make_pipeline(CSP(), LinearDiscriminantAnalysis())
