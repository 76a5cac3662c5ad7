"""BLEU, METEOR, ROUGE-L and CIDEr-D, as pycocoevalcap computes them."""

import shutil
from collections.abc import Sequence
from importlib.util import find_spec

from geocap.model.lexicon import split_words
from geocap.pipeline.progress import Reporter


def caption_scores(
    captions: Sequence[str], references: Sequence[Sequence[str]], reporter: Reporter
) -> dict[str, float]:
    """Each times 100, as papers print them. Words are lower-case runs of letters and digits."""
    if not find_spec("pycocoevalcap"):
        reporter.warn("Captions are not scored: that needs `pip install pycocoevalcap`.")
        return {}
    from pycocoevalcap.bleu.bleu import Bleu
    from pycocoevalcap.cider.cider import Cider
    from pycocoevalcap.meteor.meteor import Meteor
    from pycocoevalcap.rouge.rouge import Rouge

    mine = {i: [" ".join(split_words(text))] for i, text in enumerate(captions)}
    theirs = {i: [" ".join(split_words(t)) for t in texts] for i, texts in enumerate(references)}
    bleu, _ = Bleu(4).compute_score(theirs, mine, verbose=0)
    scores = {f"BLEU-{n}": value for n, value in enumerate(bleu, 1)}
    if shutil.which("java"):
        scores["METEOR"], _ = Meteor().compute_score(theirs, mine)
    else:
        reporter.warn("METEOR is left out: it needs Java.")
    scores["ROUGE-L"], _ = Rouge().compute_score(theirs, mine)
    scores["CIDEr-D"], _ = Cider().compute_score(theirs, mine)
    return {name: round(100 * float(value), 2) for name, value in scores.items()}
