import itertools
import json

import numpy as np
import pytest
from hypothesis import given, settings
from scipy.special import expit

from anympe_lightning import InputError, Predictor, load_model
from anympe_lightning.benchmark.local_estimates import noisy_estimates
from anympe_lightning.core.variables import Variables
from anympe_lightning.formats.models.cutset import write_cutset
from anympe_lightning.formats.tables.estimates import Estimates, read_estimates
from anympe_lightning.learning.cutset import learn_cutset, mean_log_likelihood
from anympe_lightning.learning.forests import Forests
from anympe_lightning.learning.refinement import refine
from anympe_lightning.learning.repair_problem import Problem, pair_tables
from anympe_lightning.models.cutset import Cut, CutsetNetwork, Tree
from tests.formats.test_model_files import assert_loads_or_is_refused, garbled, mutated
from tests.properties import seeds
from tests.training.runs import TINY
from tests.truth import Known, assert_sound

COUNT = 6
ROWS = np.array(list(itertools.product((0, 1), repeat=COUNT)), np.int16)
FIRST, SECOND = np.triu_indices(COUNT, 1)
FAMILIES = pytest.mark.parametrize("family", ["clt", "cn", "mcn"])


def value(node, row):
    if isinstance(node, Cut):
        state = row[node.variable]
        return (node.one if state else 1 - node.one) * value(node.branches[state], row)
    ones = [node.ones[i, row[node.scope[p]] if p >= 0 else 0] for i, p in enumerate(node.parents)]
    return np.where(row[node.scope], ones, 1 - np.array(ones)).prod()


def known_of(model):
    joint = [
        sum(w * value(n, row) for w, n in zip(model.weights, model.components, strict=True))
        for row in ROWS
    ]
    return Known(model, np.reshape(joint, [2] * COUNT), None)


def random_cutset(family, seed):
    rng = np.random.default_rng(seed)

    def grow(scope, depth):
        scope = rng.permutation(scope)
        if depth:
            return Cut(
                int(scope[0]),
                rng.uniform(0.1, 0.9),
                tuple(grow(scope[1:], rng.integers(depth)) for _ in "01"),
            )
        ones = rng.uniform(0.05, 0.95, (len(scope), 2))
        ones[0, 1] = ones[0, 0]
        return Tree(scope, np.array([-1, *map(rng.integers, range(1, len(scope)))]), ones)

    weights = [0.2, 0.3, 0.5] if family == "mcn" else [1.0]
    nodes = [grow(np.arange(COUNT), 3 * (family != "clt")) for _ in weights]
    return known_of(CutsetNetwork(Variables([2] * COUNT), weights, nodes))


def true_tables(known):
    cells = 2 * ROWS[:, FIRST] + ROWS[:, SECOND]
    return np.array([np.bincount(column, known.joint.ravel(), 4) for column in cells.T])


def estimates_of(tables, first=FIRST, second=SECOND):
    return Estimates(first, second, tables, np.ones(len(tables)), np.arange(len(tables)))


@FAMILIES
@settings(max_examples=15)
@given(seed=seeds)
def test_scores_marginals_and_mpe_match_enumeration(family, seed):
    known = random_cutset(family, seed)
    np.testing.assert_allclose(known.model.log_score(ROWS), np.log(known.joint.ravel()))
    assert mean_log_likelihood(known.model, ROWS) == pytest.approx(np.log(known.joint).mean())
    forests = Forests(known.model)
    tables = pair_tables(forests.moments(forests.ones, forests.mixing), FIRST, SECOND)
    np.testing.assert_allclose(tables, true_tables(known), atol=1e-12)
    queries = known.queries(5, seed)
    answers = Predictor(known.model).predict(queries)
    assert_sound(known, queries, answers)
    assert set(answers.status) == {"optimal"}


@FAMILIES
@settings(max_examples=10)
@given(seed=seeds)
def test_the_gradient_matches_finite_differences(family, seed):
    rng = np.random.default_rng(seed)
    first, second = rng.integers(COUNT, size=(2, 20))
    tables = rng.dirichlet(np.ones(4), 20) * np.where((first == second)[:, None], [1, 0, 0, 1], 1)
    problem = Problem(random_cutset(family, seed).model, estimates_of(tables, first, second))
    point = problem.start + rng.normal(0, 0.5, len(problem.start))
    steps = 1e-6 * np.eye(len(point))
    up, down = (
        np.array([problem.objective(point + s * step, (0.7, 0.3))[0] for step in steps])
        for s in (1, -1)
    )
    np.testing.assert_allclose(
        problem.objective(point, (0.7, 0.3))[1], (up - down) / 2e-6, atol=1e-6
    )


def test_the_gradient_is_the_appendixs_equation_1():
    known, tables = (
        random_cutset("clt", 1),
        np.random.default_rng(0).dirichlet(np.ones(4), len(FIRST)),
    )
    (tree,), joint, expected = known.model.components, known.joint.ravel(), []
    for place, parent in enumerate(tree.parents):
        for above in (0,) if parent < 0 else (0, 1):
            matches = ROWS[:, tree.scope[parent]] == above if parent >= 0 else True
            theta, own, total = tree.ones[place, above], ROWS[:, tree.scope[place]], 0.0
            for j, k, table in zip(FIRST, SECOND, tables, strict=True):
                for cell in range(4):
                    posterior = joint * (2 * ROWS[:, j] + ROWS[:, k] == cell)
                    one, zero = (
                        posterior[matches & (own == s)].sum() / posterior.sum() for s in (1, 0)
                    )
                    total += table[cell] * (one / theta - zero / (1 - theta))
            expected.append(0.5 * total * theta * (1 - theta))  # ours is in the logit
    problem = Problem(known.model, estimates_of(tables))
    np.testing.assert_allclose(problem.objective(problem.start, (0.5, 0))[1][:-1], expected)


def test_consistent_estimates_recover_a_tree_of_the_same_structure():
    known = random_cutset("clt", 2)
    forests = Forests(known.model)
    blank = forests.model_with(np.full(len(forests.ones), 0.5), forests.mixing)
    repaired = refine(blank, estimates_of(true_tables(known)), 1, 0).model
    np.testing.assert_allclose(
        repaired.components[0].ones, known.model.components[0].ones, atol=2e-3
    )


@FAMILIES
def test_validation_lets_refining_help_and_never_harm(family):
    truth, other = random_cutset(family, 3), random_cutset(family, 4)
    rows, estimates = truth.model.sample(20000), estimates_of(true_tables(other))
    harmless = refine(truth.model, estimates, validation=rows)
    assert truth.model.log_score(rows).mean() <= harmless.model.log_score(rows).mean() + 1e-12
    helped = refine(other.model, estimates_of(true_tables(truth)), validation=rows)
    assert helped.model.log_score(rows).mean() > other.model.log_score(rows).mean() + 0.1


def noisy_case(family, rows, noise, seed=0):
    """A model learned from some rows of a mixture that it cannot express, and all pairs' estimates."""
    rng = np.random.default_rng(seed)
    chances = expit(rng.normal(0, 0.7, 24) + np.linspace(-1.2, 1.2, 5)[:, None])
    data = (rng.random((30_000, 24)) < chances[rng.integers(5, size=30_000)]).astype(np.int16)
    weak = learn_cutset(family, data[:rows], Variables([2] * 24))
    estimates, tested = noisy_estimates(data, noise, rng), data[-5000:]

    def gain(**settings):
        result = refine(weak, estimates, **settings)
        return (result.model.log_score(tested) - weak.log_score(tested)).mean(), result.noise

    return gain


@FAMILIES
def test_the_default_repairs_a_weak_model_better_than_the_papers_objective(family):
    gain = noisy_case(family, 100, 0.03)
    assert gain()[0] > max(gain(objective="paper")[0], 0) + 0.05
    assert gain(objective="paper") == gain(lambda1=1)


@FAMILIES
@pytest.mark.parametrize("noise", [0.03, 0.1])
def test_the_default_measures_the_noise_and_spares_a_sound_model(family, noise):
    change, measured = noisy_case(family, 5000, noise)()
    assert change > -0.02
    assert measured == pytest.approx(noise, rel=0.15)


@pytest.mark.parametrize(
    ("second", "table"), [(1, [0.45, 0.05, 0.05, 0.45]), (0, [0.2, 0, 0, 0.8])]
)
def test_a_single_estimate_is_followed(second, table):
    model = learn_cutset("clt", np.int16([[0, 0], [0, 1], [1, 0], [1, 1]] * 9), Variables([2, 2]))
    estimates = estimates_of(np.array([table]), np.array([0]), np.array([second]))
    np.testing.assert_allclose(refine(model, estimates).tables[0], table, atol=0.02)
    unheeded = refine(model, estimates._replace(weights=np.zeros(1)))
    assert unheeded.model.log_score([[0, 1]]) == pytest.approx(np.log(0.25))


@pytest.mark.parametrize("weight", [1, 1e308])
def test_a_conflict_does_not_silence_an_unrelated_estimate(weight):
    rows = np.int16([[a, b, b] for a in (0, 1) for b in (0, 1)] * 9 + [[0, 0, 1], [1, 1, 0]])
    tables = np.array([[0.1, 0.4, 0.4, 0.1], [0.9, 0, 0, 0.1], [0.1, 0, 0, 0.9]])
    estimates = estimates_of(tables, np.array([1, 0, 0]), np.array([2, 0, 0]))
    model = learn_cutset("clt", rows, Variables([2] * 3))
    with np.errstate(over="ignore"):
        result = refine(model, estimates._replace(weights=np.full(3, float(weight))))
    np.testing.assert_allclose(result.tables[:2], [tables[0], [0.5, 0, 0, 0.5]], atol=0.02)


def test_learners_find_a_tree_and_em_finds_a_mixture():
    def distance(family, known):
        learned = learn_cutset(family, known.model.sample(20000), known.model.variables)
        return (known.joint * np.log(known.joint / known_of(learned).joint)).sum()

    assert distance("clt", random_cutset("clt", 5)) < 0.002
    mixture = random_cutset("mcn", 5)
    assert distance("mcn", mixture) < distance("cn", mixture) < distance("clt", mixture)


HEADER = "first,second,p00,p01,p10,p11,weight\n"


def read(tmp_path, text):
    (tmp_path / "e.csv").write_text(text)
    return read_estimates(tmp_path / "e.csv", Variables([2] * COUNT))


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "x1,x0,0.1,0.2,0.3,0.4,2\nx2,,0.3,,,0.7,\n",
        HEADER + "x1,x0,0.099,0.198,0.297,0.396,2\n,,,,,,\nx2,x2,0.3,0,0,0.7,1\n",
        HEADER + "x1,x0,0.1,0.2,0.3,0.4,2\nx2,,0.3,0.7,0,0,1\n",
        "Survey\n\nWeight;P11;P10;P01;P00;First;Second\n2;40%;0,3;0,2;0,1;X1;X0\n;;0,7;;0,3;x2;\n",
    ],
)
def test_estimates_as_people_write_them(tmp_path, text):
    found = read(tmp_path, text)
    assert [part.tolist() for part in (found.first, found.second, found.weights)] == [
        [1, 2],
        [0, 2],
        [2, 1],
    ]
    np.testing.assert_allclose(found.tables, [[0.1, 0.2, 0.3, 0.4], [0.3, 0, 0, 0.7]])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("x0,x1,-0.1,0.4,0.3,0.4,1", "p00: expected a number from 0 up"),
        ("x0,x1,0.1,,0.3,0.4,1", "p01: expected a number"),
        ("x0,x1,0.1,0.2,0.3,nan,1", "p11: expected a number"),
        ("x0,x9,0.1,0.2,0.3,0.4,1", "expected a variable"),
        ("x0,x1,0,0,0,0,1", "only zeros"),
        ("x0,,0.1,0.2,0.3,0.4,1", "expected a name under `second`"),
        ("x0,x1,0.1,0.2,0.3,0.4,1,5", "column 8 has no name"),
        ("x0,x0,0.1,0.2,0.3,0.4,1", "cannot differ from itself"),
    ],
)
def test_bad_estimates_give_the_line(tmp_path, line, message):
    with pytest.raises(InputError, match=f"e.csv: line 3: .*{message}"):
        read(tmp_path, HEADER + "x0,x1,0.1,0.2,0.3,0.4,1\n" + line)


@pytest.mark.filterwarnings("ignore:.*rescaled")
def test_fuzzed_models_and_estimates(tmp_path):
    rng, refusals = np.random.default_rng(0), 0
    write_cutset(tmp_path / "m.json", random_cutset("cn", 0).model)
    document = json.loads((tmp_path / "m.json").read_text())
    assert_loads_or_is_refused(
        tmp_path / "m.json", [json.dumps(mutated(document, rng)) for _ in range(300)]
    )
    for _ in range(200):
        try:
            assert np.isfinite(
                read(tmp_path, garbled(HEADER + "x0,x1,0.1,0.2,0.3,0.4,1\n", rng)).tables
            ).all()
        except InputError:
            refusals += 1
    assert refusals > 50


def test_learn_refine_and_fit_from_the_command_line(run, refused, tmp_path):
    rows, model, repaired = tmp_path / "rows.csv", tmp_path / "m.json", tmp_path / "r.json"
    np.savetxt(rows, random_cutset("mcn", 0).model.sample(300), "%d", ",")
    run("learn", "mcn", rows, "--output", model)
    (tmp_path / "e.csv").write_text(HEADER + "x3,x1,0.1,0.6,0.1,0.2,3\nx1,x3,0.1,0.1,0.2,0.6,1\n")
    report = run("refine", model, tmp_path / "e.csv", "--output", repaired, "--lambda2", 0.001)
    assert report.index("line 3 (x1, x3)") < report.index("line 2 (x3, x1)")
    chance = np.exp(load_model(repaired).log_score([[-1, 1, -1, 0, -1, -1]]))
    assert chance[0] == pytest.approx(0.75 * 0.6 + 0.25 * 0.2, abs=0.01)
    (tmp_path / "tiny.yaml").write_text(TINY)
    run("fit", "--config", tmp_path / "tiny.yaml", "--model_file", repaired, "--run_dir", tmp_path)
    assert (
        Predictor.load(tmp_path / "checkpoints/last.ckpt").model.fingerprint
        == load_model(repaired).fingerprint
    )
    rows.write_text("a,b\n0,low\n1,mid\n1,high\n")
    assert "column b: expected two states" in refused("learn", "clt", rows, "--output", model)
