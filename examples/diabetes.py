"""Write the diabetes study of Efron, Hastie, Johnstone and Tibshirani (2004), which scikit-learn ships, as CSV.

python examples/diabetes.py build/diabetes.csv
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.datasets import load_diabetes

parser = argparse.ArgumentParser(description="Write the diabetes study in its own units.")
parser.add_argument("path", type=Path, help="the CSV file to write")
path = parser.parse_args().path

study = load_diabetes(scaled=False)
path.parent.mkdir(parents=True, exist_ok=True)
header = ",".join([*study.feature_names, "progression"])
np.savetxt(path, np.column_stack([study.data, study.target]), "%.10g", ",", header=header, comments="")
