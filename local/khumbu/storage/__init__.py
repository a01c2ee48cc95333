"""Files on disk: manifests, packs of shards and array archives."""
