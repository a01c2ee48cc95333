import numpy as np
from msgspec.structs import replace

from khumbu import DataOptions, HubertDataset


def test_fairseqs_and_merts_datasets_give_our_loaders_batches(peers, finished, caplog):
    export = "--label-sets", "codec teacher kmeans ltr wrd", "--sample-rate", "24000", "--sharding-data", "3"
    finished.run("--stage", "9", "--stop-stage", "10", *export)
    frames = (*(f"encodec_{n}" for n in range(8)), "teacher_0", "teacher_1", "km")
    whole = DataOptions(
        data=str(finished.work / "data/hubert"), labels=(*frames, "ltr", "wrd"), sample_rate=24000, pad_audio=True
    )
    cropped = replace(whole, labels=frames, pad_audio=False, max_sample_size=28800, random_crop=False, normalize=True)
    for whose, mapped in (("fairseq", False), ("mert", False), ("mert", True)):
        for split, options in (("train", whole), ("valid", whole), ("train_1_3", whole), ("train", cropped)):
            ours = HubertDataset(options := replace(options, numpy_memmap_label=mapped), split)
            theirs = peers.dataset(whose, options, split, ours.label_rates)
            assert len(theirs) == len(ours.kept) >= 7
            items = [theirs[row] for row in ours.kept]
            batch, crops = theirs.collater(items), ours.crops(ours.kept, options.max_sample_size)
            assert batch["id"].tolist() == ours.kept.tolist()
            np.testing.assert_allclose(crops.audio, batch["net_input"]["source"], atol=1e-4)
            for mine, expected in zip(crops.labels, batch["target_list"], strict=True):
                np.testing.assert_array_equal(mine, expected)
                assert 3 not in expected and len(expected.unique()) > 5
    assert not [record for record in caplog.records if record.levelname == "WARNING"]
