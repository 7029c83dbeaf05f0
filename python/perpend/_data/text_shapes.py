"""Groups text by its shape, in which every digit is 0, so that one match serves many values."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from perpend._base.arrays import Positions

_ZEROS = bytes.maketrans(b"123456789", b"000000000")


class Shapes(NamedTuple):
    """The distinct shapes of some texts, and the position among them of each text's shape."""

    distinct: list[str]
    of_text: Positions

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Shapes":
        """The shapes of these texts."""
        shapes = shape_of("\0".join(texts)).split("\0")
        if len(shapes) != len(texts):
            shapes = list(map(shape_of, texts))
        position = {shape: i for i, shape in enumerate(dict.fromkeys(shapes))}
        return cls([*position], np.fromiter(map(position.__getitem__, shapes), np.intp, len(texts)))

    def members(self, wanted: Sequence[int]) -> Iterator[Positions]:
        """The positions of the texts that have each of the wanted shapes."""
        order = np.argsort(self.of_text, kind="stable")
        bounds = np.append(0, np.cumsum(np.bincount(self.of_text)))
        return (order[bounds[shape] : bounds[shape + 1]] for shape in wanted)


def shape_of(text: str) -> str:
    """The text with 0 for each digit."""
    return text.encode(errors="surrogatepass").translate(_ZEROS).decode(errors="surrogatepass")
