import numpy as np
import psutil

from khumbu.features.loading import load_indexes
from khumbu.manifests import StoredArray, TemporalArray
from khumbu.storage.archives import Hdf5Archive


def test_reading_many_archives_keeps_few_open(tmp_path):
    for number in range(300):
        archive = Hdf5Archive(path := tmp_path / f"{number}.h5")
        archive.write("a", [np.full((1, 1), number)])
        archive.close()
        array = StoredArray(storage_type="numpy_hdf5", storage_path=str(path), storage_key="a", shape=(1, 1))
        assert load_indexes(TemporalArray(array=array, temporal_dim=0, frame_shift=0.02, start=0)) == number
    assert sum(file.path.startswith(str(tmp_path)) for file in psutil.Process().open_files()) <= 128
