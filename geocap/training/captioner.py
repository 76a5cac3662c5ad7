"""Training the captioner: by teacher forcing, and then on its own samples."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from geocap.model.beam import beam_search
from geocap.model.decoder import END, UNKNOWN, Decoder, Pooled, pool
from geocap.model.encoder import Encoder
from geocap.model.lexicon import Lexicon, split_words
from geocap.model.reading import Caption
from geocap.model.sentences import to_captions
from geocap.model.weights import Weights
from geocap.training.cache import Views, stack
from geocap.training.caption_loss import caption_loss, self_critical_loss
from geocap.training.cider import Cider
from geocap.training.dataset import Dataset
from geocap.training.loop import Stage
from geocap.training.settings import Recipe

_SAMPLES = 5  # captions drawn for each tile in self-critical training
_CRITICAL_RATE = 1e-4
_CRITICAL_TILES = 24
_CRITICAL_IMAGES = 1700  # of each data set in an epoch, so that a large one does not drown the rest
_VALIDATION_TILES = 400  # of each data set, at most


@dataclass(eq=False)
class _Image:
    records: list[np.void]  # its views
    captions: list[tuple[str, ...]]
    dataset: int = 0


@dataclass(frozen=True)
class _Lesson:
    image: _Image
    view: int
    captions: list[tuple[list[int], int]]  # each one's words and weight


def build_vocabulary(
    datasets: Sequence[Dataset], lexicon: Lexicon, min_count: int, known: Sequence[str]
) -> tuple[str, ...]:
    """The known words, then each that enough images use or that means a noun."""
    counts: Counter[str] = Counter()
    for example in (example for dataset in datasets for example in dataset.examples):
        captions = [lexicon.mend(caption) for caption in set(example.captions)]
        counts.update({word for words in captions for word in words})
        for words in captions:
            for word, noun in zip(words, lexicon.tag(words), strict=True):
                counts[word] += min_count if noun else 0
    return (*known, *sorted({word for word, n in counts.items() if n >= min_count} - set(known)))


class Captioner:
    def __init__(
        self,
        weights: Weights,
        recipe: Recipe,
        train: Sequence[Views],
        validation: Sequence[Views],
        encoder: Encoder | None,
    ) -> None:
        """`encoder` is fine-tuned along with the decoder. Without one, cached features are used."""
        self._weights, self._recipe, self._encoder = weights, recipe, encoder
        self._decoder: Decoder = weights.decoder
        self._device = next(self._decoder.parameters()).device
        self._numbers = {word: number for number, word in enumerate(weights.vocabulary)}
        self._pooled: dict[tuple[_Image, int], Pooled] = {}
        images: dict[object, _Image] = {}
        datasets = [views.dataset for views in train]
        for views in train:
            number = datasets.index(views.dataset)
            for record in views.records:
                example = views.dataset.examples[record["example"]]
                if example not in images:
                    captions = [weights.lexicon.mend(caption) for caption in example.captions]
                    images[example] = _Image([], captions, number)
                images[example].records.append(record)
        self._images = [image for image in images.values() if image.captions]
        self._validation = [held for views in validation if (held := _held_out(views))]

    def teacher_forcing(self) -> Stage:
        recipe = self._recipe
        self._decoder.dropout.p = recipe.dropout
        module = nn.ModuleList([self._decoder])
        groups = [{"params": list(self._decoder.parameters()), "lr": recipe.decoder_rate}]
        if self._encoder:
            tuned = nn.ModuleList(map(self._encoder.backbone.get_submodule, recipe.encoder.tuned))
            groups.append({"params": list(tuned.parameters()), "lr": recipe.encoder_rate})
            module.append(tuned.requires_grad_())
        return Stage(
            "captions", module, torch.optim.Adam(groups, fused=True), recipe.epochs, recipe.anneal,
            self._caption_batches, self._forced_loss, self.validate, "CIDEr-D",
        )  # fmt: skip

    def self_critical(self) -> Stage:
        self._decoder.dropout.p = 0.1
        # With the end as a word, a sentence cannot gain by stopping at "near a".
        cider = Cider([[(*words, "") for words in image.captions] for image in self._images])
        vocabulary = self._weights.vocabulary

        def batches(random: Generator) -> list[list[tuple[int, int]]]:
            shuffled = random.permutation(len(self._images))
            sets = np.array([self._images[i].dataset for i in shuffled])
            parts = [shuffled[sets == one][:_CRITICAL_IMAGES] for one in np.unique(sets)]
            order = random.permutation(np.concatenate(parts)).tolist()
            drawn = [(i, int(random.integers(len(self._images[i].records)))) for i in order]
            return [drawn[i : i + _CRITICAL_TILES] for i in range(0, len(drawn), _CRITICAL_TILES)]

        def loss(batch: list[tuple[int, int]]) -> Tensor:
            def reward(tile: int, words: list[int]) -> float:
                return cider.score(batch[tile][0], [*(vocabulary[word] for word in words), ""])

            with torch.no_grad():
                pooled = self._pool([(self._images[image], view) for image, view in batch])
            longest = self._weights.decoder_config.max_words
            return self_critical_loss(self._decoder, pooled, _SAMPLES, longest, reward)

        optimiser = torch.optim.Adam(self._decoder.parameters(), _CRITICAL_RATE, fused=True)
        return Stage(
            "self-critical", self._decoder, optimiser, self._recipe.critical_epochs, True,
            batches, loss, self.validate, "CIDEr-D", from_trained=True,
        )  # fmt: skip

    def validate(self) -> float:
        """The mean of the data sets' CIDEr-D, times 100."""
        means = []
        for images in self._validation:
            cider = Cider([image.captions for image in images])
            captions = self.write([image.records[0] for image in images])
            means.append(np.mean([cider.score(i, c.words) for i, c in enumerate(captions)]))
        return 100 * float(np.mean(means))

    @torch.no_grad()
    def write(self, records: Sequence[np.void]) -> list[Caption]:
        """The likeliest caption of each view."""
        config, captions = self._weights.decoder_config, []
        for start in range(0, len(records), 32):
            pooled = self._pool_afresh(records[start : start + 32])
            beams = beam_search(
                self._decoder, pooled, config.beam, config.max_words, repeats=not config.polish
            )
            tiles = to_captions(beams, self._weights.vocabulary, self._weights.lexicon)
            captions += [tile[0] for tile in tiles]
        return captions

    def _caption_batches(self, random: Generator) -> list[list[_Lesson]]:
        together, lessons = self._recipe.captions_together, []
        for image in self._images:
            # A caption that an image repeats is run once, and weighs as much as its copies.
            captions = [(self._encode(words), n) for words, n in Counter(image.captions).items()]
            captions += [([END], 0)] * (-len(captions) % together)
            for start in range(0, len(captions), together):
                view = int(random.integers(len(image.records)))
                lessons.append(_Lesson(image, view, captions[start : start + together]))
        # Captions of about one length go together, so that little of a batch is padding.
        lengths = np.array([max(len(words) for words, _ in one.captions) for one in lessons])
        order = np.argsort(lengths + random.uniform(0, 5, len(lessons)))
        count = -(-len(lessons) * together // self._recipe.batch_captions)
        batches = np.array_split(order, count)
        return [[lessons[i] for i in batches[batch]] for batch in random.permutation(count)]

    def _encode(self, words: Sequence[str]) -> list[int]:
        kept = words[: 2 * self._weights.decoder_config.max_words]
        return [*(self._numbers.get(word, UNKNOWN) for word in kept), END]

    def _forced_loss(self, batch: list[_Lesson]) -> Tensor:
        pooled = self._pool([(lesson.image, lesson.view) for lesson in batch])
        captions = [caption for lesson in batch for caption in lesson.captions]
        rows = [torch.tensor(words) for words, _ in captions]
        words = nn.utils.rnn.pad_sequence(rows, True, END).to(self._device)
        logits, alpha = self._decoder(pooled, words.unflatten(0, (len(batch), -1)))
        recipe = self._recipe
        present = pooled.present.repeat_interleave(recipe.captions_together, 0)
        losses = caption_loss(
            logits.flatten(0, 1), alpha.flatten(0, 1), words, present, recipe.beta, recipe.gamma
        )
        copies = losses.new_tensor([copies for _, copies in captions])
        return losses @ copies / copies.sum()

    def _pool(self, views: Sequence[tuple[_Image, int]]) -> Pooled:
        if self._encoder or self._weights.decoder_config.attention == "grid":
            return self._pool_afresh([image.records[view] for image, view in views])
        # Frozen features pooled to a few regions are small enough to keep.
        for image, view in set(views) - self._pooled.keys() if len(self._pooled) < 2**17 else ():
            self._pooled[image, view] = self._pool_afresh([image.records[view]])
        parts = [
            self._pooled.get((image, view)) or self._pool_afresh([image.records[view]])
            for image, view in views
        ]
        return Pooled(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True)))

    def _pool_afresh(self, records: Sequence[np.void]) -> Pooled:
        if self._encoder:
            features = self._encoder(stack(records, "pixels", self._device))
        else:
            features = stack(records, "features", self._device)
        return pool(features, stack(records, "weights", self._device), self._weights.decoder_config)


def _held_out(views: Views) -> list[_Image]:
    images = [
        _Image([record], [split_words(caption) for caption in example.captions])
        for record, example in zip(views.records, views.dataset.examples, strict=True)
        if example.captions
    ]
    return images[:: len(images) // _VALIDATION_TILES + 1]
