"""A damaged file is refused with the reason, or else holds a model that is safe to use."""

import contextlib
import io
import pickle
import tracemalloc

import numpy as np
import pytest

import gpuforest
from gpuforest._estimators.stored import GROUPS
from gpuforest._storage import container
from gpuforest._storage.trees import _children
from tests.storage import samples
from tests.storage.files import closed, opened, results

ROWS = samples.frame(12)
N_TRIALS = 100
NAMES = ["classifier", "regressor", "quantiles", "outputs", "tree", "isolation", "imputer"]
ODD_VALUES = [None, True, -1, 0, 1, 2, 2**31, 10**30, 0.5, "", "1", "O", [], [0], {}, {"tuple": []}]


@pytest.fixture(scope="module")
def contents(tmp_path_factory):
    path, found = tmp_path_factory.mktemp("whole") / "model", {}
    for name, model in samples.models().items():
        gpuforest.save(model, path)
        found[name] = path.read_bytes()
    for name in ("quantiles", "isolation"):
        found[f"old {name}"] = (samples.FOLDER / "version_1" / f"{name}.gpuforest").read_bytes()
    return found


@pytest.fixture
def load(tmp_path):
    def load_bytes(content):
        (path := tmp_path / "model").unlink(missing_ok=True)
        path.write_bytes(content)
        return gpuforest.load(path)

    return load_bytes


def positions(content, rng):
    return [*range(130), *rng.integers(len(content), size=100), len(content) - 1]


def test_a_file_that_ends_anywhere_is_called_truncated(contents, load):
    content = contents["classifier"]
    for size in positions(content, np.random.default_rng(0)):
        with pytest.raises(ValueError, match="is truncated"):
            load(content[:size])


def test_a_flipped_bit_anywhere_is_called_altered(contents, load):
    rng = np.random.default_rng(0)
    for at in positions(contents["classifier"], rng):
        content = bytearray(contents["classifier"])
        content[at] ^= 1 << rng.integers(8)
        with pytest.raises(ValueError, match=r"(was|were) altered"):
            load(content)
    with pytest.raises(ValueError, match="was altered"):
        load(contents["classifier"] + b"\n")


def test_a_newer_file_asks_for_an_upgrade(contents, load):
    content = bytearray(contents["tree"] + b"what only a later release understands")
    container.reseal(content, container.FORMAT_VERSION + 1)
    with pytest.raises(ValueError, match=r"newer gpuforest.*Upgrade"):
        load(content)


def test_other_files_are_named(contents, load):
    with pytest.raises(ValueError, match="looks like a pickle"):
        load(pickle.dumps(load(contents["tree"])))
    with pytest.raises(ValueError, match="not a gpuforest model"):
        load(b"name,age\n" * 50)


def entries(node):
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        yield node, key
        yield from entries(node[key])


def damaged(content, rng):
    """With a right checksum."""
    document, tensors = opened(content)
    match rng.integers(4):
        case 0:
            content = bytearray(content)
            content[rng.integers(128, len(content))] = rng.integers(256)
            container.reseal(content, 1)
            return content
        case 1:
            data = rng.choice(np.fromiter((t for t in tensors.values() if t.size), object))
            data.view(np.uint8)[rng.integers(data.nbytes)] ^= np.uint8(1 << rng.integers(8))
        case 2:
            name, other = rng.choice(list(tensors), 2)
            tensors[name] = tensors[name][:-1] if rng.integers(2) else tensors[other]
        case 3:
            every = list(entries(document))
            node, key = every[rng.integers(len(every))]
            node[key] = ODD_VALUES[rng.integers(len(ODD_VALUES))]
            if rng.integers(5) == 0:
                del node[key]
    return closed(document, tensors)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [*NAMES, "old quantiles", "old isolation"])
def test_damage_with_a_right_checksum_is_refused_or_harmless(name, contents, load):
    rng, n_refused = np.random.default_rng(0), 0
    for _ in range(N_TRIALS):
        content = damaged(contents[name], rng)
        try:
            model = load(content)
        except ValueError:
            n_refused += 1
            continue
        # NumPy checks the bounds that the compiled kernels trust. A ValueError is about ROWS,
        # whose columns the damage may have renamed.
        with contextlib.suppress(ValueError):
            results(model.set_params(kernels="portable"), ROWS)
            getattr(model, "estimators_samples_", None)
            getattr(model, "feature_importances_", None)
    assert n_refused > N_TRIALS / 3


VAST = [
    {"range": [0, 10**7, 1]},
    {"dict": [{"range": [0, 10**7, 1]}]},
    {"array": {"dtype": "O", "shape": [10**7, 0], "items": []}},
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["classifier", "quantiles", "isolation"])
def test_no_value_makes_a_small_file_take_much_memory(name, contents):
    document, tensors = opened(contents[name])
    files = []
    for at, (node, key) in enumerate(list(entries(document))):
        kept = node[key]
        for value in (
            VAST if any(node is document[group] for group in GROUPS) else [VAST[at % len(VAST)]]
        ):
            node[key] = value
            files.append(io.BytesIO(closed(document, tensors)))
        node[key] = kept
    gpuforest.load(io.BytesIO(contents[name]))
    tracemalloc.start()
    try:
        for file in files:
            with contextlib.suppress(ValueError):
                gpuforest.load(file)
        assert tracemalloc.get_traced_memory()[1] < 8 * 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("value", [*VAST[::2], {"decimal": ["1e9999999"]}])
def test_a_vast_setting_is_refused_and_a_vast_attribute_of_the_user_kept(value, contents, load):
    document, tensors = opened(contents["tree"])
    document["attributes"]["rows_used_"] = {"tuple": [value]}
    assert len(load(closed(document, tensors)).rows_used_) == 1
    document["parameters"]["monotonic_cst"] = value
    with pytest.raises(ValueError, match="larger than the file could need"):
        load(closed(document, tensors))


def test_an_empty_tensor_cannot_claim_a_length(contents, load):
    document, tensors = opened(contents["tree"])
    with pytest.raises(ValueError, match="a tensor is not flat"):
        load(closed(document, tensors | {"0": np.empty((10**9, 0), np.uint8)}))


@pytest.mark.parametrize(
    ("name", "array", "value", "reason"),
    [
        ("classifier", "column", 6, "no column"),
        ("classifier", "label", 3, "class is unknown"),
        ("classifier", "categories", -1, "category"),
        ("classifier", "categories", 4, "category"),
        ("classifier", "first_category", 1, "counts do not add up"),
        ("regressor", "first_split", 1, "counts do not add up"),
        ("regressor", "threshold", np.nan, "no threshold"),
        ("regressor", "values", np.inf, "not finite"),
        ("regressor", "n_rows", 0, "no rows"),
        ("quantiles", "leaf", 10**6, "unknown target"),
        ("quantiles", "leaf", -(10**6), "unknown target"),
        ("quantiles", "rank", -1, "unknown target"),
        ("quantiles", "reach", -1, "do not add up"),
        ("quantiles", "first", 1, "do not add up"),
    ],
)
def test_each_index_is_checked(name, array, value, reason, contents, load, tmp_path, monkeypatch):
    model = load(contents[name])
    arrays = model._forest.members[0]._asdict() if name == "quantiles" else model._forest.arrays
    is_on_numbers = array in ("column", "threshold")
    arrays[array][np.argmax(arrays["column"] >= 0) if is_on_numbers else 0] = value
    with monkeypatch.context() as careless:
        careless.setattr("gpuforest._storage.checks.check_parts", lambda *_: None)
        gpuforest.save(model, tmp_path / "wrong")
    with pytest.raises(ValueError, match=f"was altered.*{reason}"):
        gpuforest.load(tmp_path / "wrong")


def test_flags_are_taken_only_if_they_describe_a_tree():
    trees = []
    for pattern in range(2**8):
        with contextlib.suppress(ValueError):
            trees.append(_children(np.array([0, 4]), pattern >> np.arange(8) & 1 > 0))
    assert len(trees) == 14  # Catalan's number of binary trees with four splits.
    for children in trees:
        assert sorted(children) == [-5, -4, -3, -2, -1, 1, 2, 3]
        assert ((children < 0) | (children > np.arange(8) // 2)).all()


@pytest.mark.parametrize("name", ["predict", "__class__", "_parameters", "tree_", "_forest"])
def test_a_file_cannot_replace_what_the_class_defines(name, contents, load):
    document, tensors = opened(contents["tree"])
    document["attributes"][name] = 1
    with pytest.raises(ValueError, match="was altered"):
        load(closed(document, tensors))


def test_a_forest_is_taken_only_in_the_form_that_is_checked(contents, load):
    document, tensors = opened(contents["tree"])
    document["parts"]["forest"] = {"fields": document["parts"]["forest"]}
    with pytest.raises(ValueError, match="was altered"):
        load(closed(document, tensors))
