"""What each image is of as a whole, in a few numbers that an encoder can be taught to give."""

from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from geocap.model.lexicon import Lexicon
from geocap.model.runtime import Forward
from geocap.training.dataset import Dataset
from geocap.training.views import plain_views

# So few that an encoder cannot learn each image's captions by heart.
_LOOK_SIZE = 96
_TOPIC_SIZE = 48
_WORDS = 500


def gists(datasets: Sequence[Dataset], encode: Forward, lexicon: Lexicon) -> Sequence[Tensor]:
    """For each data set, (examples, size): how an image looks to `encode`, and its topics."""
    looks = [
        encode(torch.from_numpy(pixels)).mean((1, 2)).cpu()
        for dataset in datasets
        for pixels, _ in plain_views(dataset)
    ]
    said = [
        Counter(word for caption in example.captions for word in set(lexicon.mend(caption)))
        for dataset in datasets
        for example in dataset.examples
    ]
    common = Counter(word for words in said for word in words).most_common(_WORDS)
    counts = torch.tensor([[words[word] for word, _ in common] for words in said])
    rarity = (len(said) / torch.tensor([images for _, images in common])).log()
    topics = functional.normalize(counts.sqrt() * rarity)
    both = [_principal(torch.cat(looks), _LOOK_SIZE), _principal(topics, _TOPIC_SIZE)]
    return torch.split(torch.cat(both, 1), [len(dataset.examples) for dataset in datasets])


def _principal(rows: Tensor, size: int) -> Tensor:
    """The main components, half whitened, as rows of length 1."""
    directions, spreads, _ = torch.linalg.svd(rows - rows.mean(0), full_matrices=False)
    return functional.normalize((directions * spreads.sqrt())[:, :size])
