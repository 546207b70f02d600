"""Two scikit-learn pipelines, as a researcher might write them. Each takes (trials, channels, samples) at 200 Hz."""

from mne.decoding import CSP
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler


def quarter_seconds(trials):
    """Each channel's mean over each quarter of a second, less the mean of all channels."""
    means = trials.reshape(len(trials), trials.shape[1], -1, 50).mean(axis=3)
    return (means - means.mean(axis=1, keepdims=True)).reshape(len(trials), -1)


def waveform():
    """A linear model of the signal itself."""
    return make_pipeline(FunctionTransformer(quarter_seconds), StandardScaler(), LogisticRegression(C=0.03))


def rhythms():
    """A linear model of the power of four spatial filters."""
    return make_pipeline(CSP(n_components=4), LinearDiscriminantAnalysis())
