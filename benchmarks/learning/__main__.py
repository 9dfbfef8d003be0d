"""How well Pehra learns, beside LightGBM, River and Vowpal Wabbit.

    make bench-learning ARGS="--quick --data ~/fraud-data"
    make bench-learning ARGS="calibration drift --seeds 2"

Each part's function gives its method. Tables show the median of the seeds, then the least and the most.
"""

import argparse
from pathlib import Path

from benchmarks.learning.moves import festival, mules, ring
from benchmarks.learning.public import public
from benchmarks.learning.steadiness import calibration, drift, rare, regret, responses

_QUICK = {part.__name__: part for part in (ring, mules, festival, public)}
_PARTS = _QUICK | {part.__name__: part for part in (calibration, rare, drift, responses, regret)}

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(_PARTS)}")
parser.add_argument("--seeds", type=int, help="default: 5, or 1 with --quick")
parser.add_argument("--data", type=Path, help="a folder of CSV files of payments with a fraud column")
parser.add_argument("--file", type=Path, help="one such file")
parser.add_argument(
    "--quick", action="store_true", help="the first four parts, against untuned LightGBM only"
)
options = parser.parse_args()
options.seeds = options.seeds or (1 if options.quick else 5)
if unknown := set(options.parts) - set(_PARTS):
    parser.error(f"{', '.join(unknown)} is not one of {', '.join(_PARTS)}")
for name in options.parts or (_QUICK if options.quick else _PARTS):
    print(_PARTS[name](options), flush=True)
