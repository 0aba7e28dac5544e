"""Writes three small two-class problems with correlated features, as LIBSVM text.

    python benches/peers/small_tables.py FOLDER

They are made from two data sets of the UCI repository that come with scikit-learn.
"""

from pathlib import Path

from sklearn.datasets import dump_svmlight_file, load_breast_cancer, load_digits
from sklearn.kernel_approximation import RBFSampler
from sklearn.preprocessing import PolynomialFeatures, scale

from harness import command_line


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)

    cells, is_benign = load_breast_cancer(return_X_y=True)
    pixels, digit = load_digits(return_X_y=True)
    products = PolynomialFeatures(2, include_bias=False).fit_transform(scale(cells))
    waves = RBFSampler(gamma="scale", n_components=1500, random_state=0).fit_transform(pixels)
    for name, features, labels in [
        ("cancer-products", products, is_benign),
        ("digits", pixels, digit % 2),
        ("digits-fourier", waves, digit >= 5),
    ]:
        part = folder / f"{name}.part"
        dump_svmlight_file(features, labels.astype(int), str(part), zero_based=False)
        print(part.replace(part.with_suffix(".libsvm")), *features.shape)


if __name__ == "__main__":
    main()
