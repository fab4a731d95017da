"""Data augmentation regularizes too: it helps when the copies keep their labels, and harms when they do not.

Ridge has a target for each digit, and random cosine features of the pixels: a model that is linear in the pixels
themselves is too inflexible to gain from the copies.
"""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.kernel_approximation import RBFSampler
from sklearn.pipeline import make_pipeline

import shrinkage as sh
from shrinkage.display.sheet import Sheet
from shrinkage.ensembles.augmented import Augmented, Transform
from shrinkage.features.images import Noise, Rotate, Shift
from shrinkage.lab.drawing import Outcome, cells, panels

REPEATS = 10
FEATURES = 300
CLOSENESS = 0.03  # two images, with pixels from 0 to 1, are alike by exp(−CLOSENESS · squared distance)
LAMS = np.geomspace(1e-2, 1e-7, 11)
AUGMENTATIONS: dict[str, list[Transform]] = {
    "none": [],
    "half-pixel shifts": [
        *(Shift(right=step) for step in (-0.5, 0.5)),
        *(Shift(down=step) for step in (-0.5, 0.5)),
    ],
    "half turns": [Rotate(180)],
}


def run(*, samples: int, noise: float, strength: float | None, seed: int) -> Outcome:
    images, labels = load_digits(return_X_y=True)
    generator = np.random.default_rng(seed)
    X, Y = Noise(noise, random_state=seed)(images / images.max()), np.eye(10)[labels]
    waves = RBFSampler(gamma=CLOSENESS, n_components=FEATURES, random_state=seed)
    ridge = make_pipeline(waves, sh.Ridge(lam=LAMS if strength is None else strength, standardize=False, cv=5))
    mistakes = np.empty((REPEATS, len(AUGMENTATIONS)))
    for repeat in range(REPEATS):
        train, test = np.split(generator.permutation(len(X)), [samples])
        for k, transforms in enumerate(AUGMENTATIONS.values()):
            guesses = Augmented(ridge, transforms).fit(X[train], Y[train]).predict(X[test]).argmax(axis=1)
            mistakes[repeat, k] = 100 * np.mean(guesses != labels[test])
    mean, spread = mistakes.mean(axis=0), mistakes.std(axis=0, ddof=1) / REPEATS**0.5

    title = f"Ten digits by ridge, from {samples:,} training images"
    figure, (examples, bars) = panels(title, 1, 2, widen=1.3)
    views = {"original": X[:10], "shifted right": Shift(right=0.5)(X[:10]), "shifted up": Shift(down=-0.5)(X[:10])}
    views["half turn"] = Rotate(180)(X[:10])
    tiles = np.pad(np.reshape(list(views.values()), (len(views), 10, 8, 8)), [(0, 0), (0, 0), (1, 1), (1, 1)])
    examples.imshow(np.block([list(row) for row in tiles]), cmap="gray_r", vmin=0, vmax=1)
    examples.set_yticks(10 * np.arange(len(views)) + 4.5, list(views))
    examples.set_xticks(10 * np.arange(10) + 4.5, list(map(str, labels[:10])))
    examples.set(title="a half turn makes a 6 look like a 9", xlabel="label")
    drawn = bars.bar(list(AUGMENTATIONS), mean, yerr=spread, color=["0.6", "C0", "C3"], capsize=4)
    bars.bar_label(drawn, fmt="%.1f%%", padding=2)
    bars.margins(y=0.12)
    bars.set(title="mistakes on unseen images", xlabel="augmentation", ylabel="misread (%) ± 1 standard error")

    numbers = dict(zip(AUGMENTATIONS, zip(mean, spread, strict=True), strict=True))
    notes = [f"Means over {REPEATS} random training sets, each tested on the other images; ± is one standard error."]
    sheet = Sheet(title, (), ["augmentation", "misread (%)", "±"], [cells(*row) for row in numbers.items()], notes)
    return Outcome(figure, sheet, numbers)
