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


def validate_with_data(manifest):
    """lhotse 1.33 compares an array's shape, a tuple, with its manifest's, which JSON makes a list.

    So it fails any custom array that was read from a file, its own included, unless the list is made a tuple.
    """
    for item in manifest:
        if "codebook_indexes" in (getattr(item, "custom", None) or {}):
            item.codebook_indexes.array.shape = tuple(item.codebook_indexes.array.shape)
    lhotse.validate(manifest, read_data=True)
