"""One Bayesian network in each format, against its tables."""

import numpy as np
import pytest

from anympe_lightning import InputError, load_model
from tests.formats.test_model_files import assert_loads_or_is_refused, garbled

LAST = np.array([[0.123456789012345, 0.5, 0.25], [0.75, 0, 0.875]])  # [age, load], of "yes"
TABLE = np.stack([1 - LAST, LAST], 2)
JOINT = np.einsum("a,l,alt->alt", [0.25, 0.75], [0.5, 0.375, 0.125], TABLE)
NUMBERS = " ".join(map(repr, TABLE.ravel().tolist()))
AGES, LOADS = ("[18,35]", "(35,60]"), ("very low", "mid", "very high")
ROWS = "".join(
    f"  ( {LOADS[load]}, {AGES[age]} ) {TABLE[age, load, 0]!s}, {TABLE[age, load, 1]!s};\n"
    for age, load in np.ndindex(2, 3)
)
FILES = {
    "m.bif": f"""network unknown {{\n}}
variable age {{ type discrete [ 2 ] {{ [18,35], (35,60] }}; }}
variable peak load {{\n type discrete [ 3 ] {{ very low, mid, very high }};\n}}
variable trip {{ type discrete [ 2 ] {{ no yes }}; }}
probability ( age ) {{ table 0.25, 0.75; }}
probability ( peak load ) {{ table 0.5, 0.375, 0.125 ; }}
probability ( trip | peak load, age ) {{\n{ROWS}}}
""",
    "m.xml": f"""<?xml version="1.0" encoding="ISO-8859-1"?>
<!DOCTYPE BIF [ <!ELEMENT BIF ( NETWORK )*> ]>
<BIF VERSION="0.3"><NETWORK><NAME>n</NAME>
<VARIABLE TYPE="nature"><NAME>age</NAME><OUTCOME>[18,35]</OUTCOME><OUTCOME>(35,60]</OUTCOME></VARIABLE>
<VARIABLE><NAME> peak load </NAME>{"".join(f"<OUTCOME>{x}</OUTCOME>" for x in LOADS)}</VARIABLE>
<VARIABLE><NAME>trip</NAME><OUTCOME>no</OUTCOME><OUTCOME>yes</OUTCOME></VARIABLE>
<DEFINITION><FOR>trip</FOR><GIVEN>age</GIVEN><GIVEN>peak load</GIVEN>
<TABLE>{NUMBERS}</TABLE></DEFINITION>
<DEFINITION><FOR>age</FOR><TABLE>0.25 <!-- young --> 0.75</TABLE></DEFINITION>
<definition><for>peak load</for><table>0.5 0.375 0.125</table></definition>
</NETWORK></BIF>""",
    "m.xdsl": f"""<smile version="1.0"><nodes>
<cpt id="age"><state id="young"/><state id="old"/><probabilities>0.25 0.75</probabilities></cpt>
<cpt id="load"><state id="a"/><state id="b"/><state id="c"/>
<probabilities>0.5 0.375 0.125</probabilities></cpt>
<cpt id="trip"><state id="no"/><state id="yes"/><parents>age load</parents>
<probabilities>{NUMBERS}</probabilities></cpt>
</nodes><extensions><genie><node id="age"/></genie></extensions></smile>""",
    "m.net": f"""net {{ node_size = (80 40); HR_Desc = "100% {{sure}};"; }}
discrete node age {{ states = ("" ""); state_values = (18 35 60); position = (1 2); }}
node load {{ label = "peak \\"load\\""; states = ("very low" "mid" "very high"); }} % a comment
node trip {{ states = ("no" "yes"); }}
potential (age) {{ data = (0.25 0.75); }}
potential ( load | ) {{ data = (0.5 0.375 % two more
 0.125); }}
potential (trip | age load) {{ data = (({NUMBERS})); experience = (1 1); }}
""",
}


def loaded(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    return load_model(tmp_path / name)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", FILES)
def test_each_format_has_the_same_tables_at_full_precision(tmp_path, name):
    model = loaded(tmp_path, name, FILES[name])
    np.testing.assert_allclose(
        np.exp(model.log_score(list(np.ndindex(2, 3, 2)))), JOINT.ravel(), 1e-14
    )
    if name in ("m.bif", "m.xml"):
        assert model.variables.names == ("age", "peak load", "trip")
        assert model.variables.labels == (AGES, LOADS, ("no", "yes"))
    if name == "m.net":
        assert model.variables.labels[:2] == (("18 - 35", "35 - 60"), LOADS)


def test_a_deterministic_node(tmp_path):
    node = """<deterministic id="alarm"><state id="off"/><state id="on"/><parents>trip</parents>
    <resultingstates>on off</resultingstates></deterministic></nodes>"""
    model = loaded(tmp_path, "m.xdsl", FILES["m.xdsl"].replace("</nodes>", node))
    values = np.exp(model.log_score([[0, 1, 0, 1], [0, 1, 0, 0]]))
    np.testing.assert_allclose(values, [JOINT[0, 1, 0], 0])


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("m.xml", '"nature"', '"utility"', "'age' is of the kind 'utility'"),
        ("m.xml", "<!ELEMENT BIF ( NETWORK )*>", '<!ENTITY a "b">', "declares entities"),
        ("m.xml", "0.5 0.375 ", "", "expected 3 probabilities of peak load, found 1"),
        ("m.xml", "<GIVEN>age", "<GIVEN>agee", "declared variables"),
        ("m.xml", "</BIF>", "", "expected XML"),
        ("m.xdsl", "</nodes>", '<noisymax id="q"/></nodes>', "'q' is of the kind 'noisymax'"),
        ("m.xdsl", "0.25 0.75", "-1 2", "non-negative"),
        ("m.net", "discrete node", "continuous node", "'age' is of the kind 'continuous'"),
        ("m.net", "node trip", "decision trip", "'trip' is of the kind 'decision'"),
        ("m.net", "data = (0.25 0.75)", "model_data = (Binomial(1, 0.5))", "kind 'expression'"),
        ("m.bif", "discrete [ 2 ] { no yes }", "continuous", "'trip' is of the kind 'continuous'"),
    ],
)
def test_refusals(tmp_path, name, old, new, message):
    with pytest.raises(InputError, match=message):
        loaded(tmp_path, name, FILES[name].replace(old, new))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", FILES)
def test_fuzzed_files(tmp_path, name):
    rng = np.random.default_rng(0)
    assert_loads_or_is_refused(tmp_path / name, [garbled(FILES[name], rng) for _ in range(200)])


def test_faults_of_a_bayesian_network_are_named_and_kept(tmp_path):
    with pytest.warns(UserWarning, match=r"table of age \(1.25\). The tables are used as written"):
        model = loaded(tmp_path, "m.net", FILES["m.net"].replace("(0.25 0.75)", "(0.5 0.75)"))
    assert np.exp(model.log_score([[-1] * 3])) == pytest.approx(1.25)
    with pytest.warns(UserWarning, match="pyAgrum wrote it"):
        loaded(tmp_path, "m.xdsl", FILES["m.xdsl"].replace("<genie>", '<genie app="aGrUM 3.3.1">'))
    looped = FILES["m.net"].replace("(age) { data = (", "(age | trip) { data = (0.5 0.5 ")
    with pytest.warns(UserWarning, match="the cycle (age -> trip -> age|trip -> age -> trip)"):
        loaded(tmp_path, "m.net", looped)
    with pytest.warns(UserWarning, match="table of x1 .*pgmpy.*export the network as BIF"):
        loaded(tmp_path, "m.uai", "BAYES 2 2 3 2 1 0 2 0 1  2 .5 .5  6 .7 .1 .1 .1 .2 .8")


@pytest.mark.filterwarnings("error")
def test_rounded_rows_and_markov_networks_pass(tmp_path):
    assert len(loaded(tmp_path, "m.uai", "BAYES 1 3 1 1 0 3 .33 .33 .33").variables) == 1
    assert len(loaded(tmp_path, "m.uai", "MARKOV 1 3 1 1 0 3 1 2 3").variables) == 1
