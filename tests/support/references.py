"""Comparisons with lhotse that several tests make."""

import lhotse
import numpy as np

LILCOM_ERROR = 2**-6  # half of its step
BINS_BELOW_6500_HZ = 75


def assert_fbank_equals_lhotses(cuts):
    """The tolerances are those of docs/outputs.md."""
    assert len(cuts)
    for cut in cuts:
        ours, theirs = cut.load_features(), cut.compute_features(lhotse.Fbank())
        assert ours.shape == theirs.shape, cut.id
        difference = np.abs(ours - theirs)
        if cut.recording.transforms:
            assert difference[:, :BINS_BELOW_6500_HZ].mean() < 0.03, cut.id
        else:
            # In nearly silent bins, float32 rounding alone moves a logarithm by a little more.
            assert np.quantile(difference, 0.999) <= LILCOM_ERROR + 1e-3 and difference.max() < 0.05, cut.id
