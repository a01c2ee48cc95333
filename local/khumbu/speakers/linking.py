"""Which long recordings must be in one set, so that a held-out voice is not heard in training."""

from collections import defaultdict

from scipy.cluster.hierarchy import DisjointSet

from khumbu.speakers.grouping import Found


def linked_recordings(items: list[Found]) -> list[str]:
    """A name for each one's group. Rare voices link first. A host, who would link half of the corpus, links none."""
    groups = DisjointSet(range(len(items)))
    of_files, of_voices = defaultdict[str, list[int]](list), defaultdict[str, list[int]](list)
    for place, item in enumerate(items):
        of_files[item.file].append(place)
        for name in sorted(set(filter(None, item.voiced.names))):
            of_voices[name].append(place)
    for places in of_files.values():
        for place in places:
            groups.merge(places[0], place)
    for places in sorted(of_voices.values(), key=len):
        if 2 * sum(map(groups.subset_size, {groups[place] for place in places})) <= len(items):
            for place in places:
                groups.merge(places[0], place)
    names = {groups[next(iter(own))]: min(items[place].key for place in own) for own in groups.subsets()}
    return [names[groups[place]] for place in range(len(items))]
