"""check_tf32 against real torch.

Its flags are global and cannot all be reset, so each case runs in a fork.
"""

import json

import pytest

import archmatrix
from support import Project

OLD_MATMUL, OLD_CUDNN = "backends.cuda.matmul.allow_tf32", "backends.cudnn.allow_tf32"
MATMUL, CONV, RNN = (
    f"backends.{name}.fp32_precision" for name in ("cuda.matmul", "cudnn.conv", "cudnn.rnn")
)
ONE_PRECISION, CUDNN = "torch.get_float32_matmul_precision()", "backends.cudnn.fp32_precision"

# What the user did, and what that leaves switched on.
CASES = {
    "pass": "cudnn.conv and cudnn.rnn",
    f"{OLD_CUDNN} = False": "",
    f"{OLD_CUDNN} = False; {OLD_MATMUL} = True": "cuda.matmul",
    f"{OLD_CUDNN} = False; torch.set_float32_matmul_precision('medium')": "cuda.matmul",
    "backends.fp32_precision = 'ieee'": "",
    "backends.fp32_precision = 'tf32'": "cuda.matmul and cudnn.conv and cudnn.rnn",
    f"{CUDNN} = 'tf32'": "cuda.matmul and cudnn.conv and cudnn.rnn",
    f"{MATMUL} = 'tf32'; {CONV} = {RNN} = 'ieee'": "cuda.matmul",
    f"{CONV} = 'ieee'": "cudnn.rnn",
    f"{RNN} = 'ieee'": "cudnn.conv",
}

SCRIPT = """
    import json, os, sys, warnings
    import torch
    from torch import backends
    import archmatrix

    def flags():
        found = {}
        for expression in json.loads(sys.argv[2]):
            try:
                found[expression] = eval(expression)
            except RuntimeError:
                pass
        return found

    def outcome(device, policy):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                archmatrix.check_tf32(device, policy)
            except archmatrix.ReproducibilityError as error:
                return f"raised {error}"
        return "".join(f"{warning.category.__name__} {warning.message}" for warning in caught)

    for setup in json.loads(sys.argv[1]):
        if not os.fork():
            exec(setup)
            seen = {"before": flags()}
            seen["raise"] = outcome("cuda:1", "raise")
            seen["warn"] = outcome(0, "warn")
            seen["others"] = outcome("cpu", "fix") + outcome(torch.device("meta"), "raise")
            seen["untouched"] = flags()
            seen["fix"] = outcome(torch.device("cuda"), "fix")
            seen |= {"after": flags(), "again": outcome("cuda", "raise")}
            exec(seen["fix"].partition("switch it back: ")[2])
            print(json.dumps(seen | {"restored": outcome("cuda", "raise")}), flush=True)
            os._exit(0)
        assert os.wait()[1] == 0
"""


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("tf32"))
    flags = [OLD_MATMUL, OLD_CUDNN, MATMUL, CONV, RNN, CUDNN, ONE_PRECISION]
    done = project.python(
        project.write("cases.py", SCRIPT), json.dumps(list(CASES)), json.dumps(flags)
    )
    return dict(zip(CASES, map(json.loads, done.stdout.splitlines()), strict=True))


@pytest.mark.parametrize("setup", [setup for setup, enabled in CASES.items() if enabled])
def test_each_policy_with_tf32_on(outcomes, setup):
    seen = outcomes[setup]
    assert seen["raise"].startswith(f"raised TensorFloat-32 is on for {CASES[setup]},")
    assert seen["warn"].startswith(
        f"ReproducibilityWarning TensorFloat-32 is on for {CASES[setup]},"
    )
    assert seen["others"] == ""
    assert seen["untouched"] == seen["before"]
    assert seen["fix"].startswith("ReproducibilityWarning") and seen["again"] == ""
    assert seen["restored"] == seen["raise"]


@pytest.mark.parametrize("setup", [setup for setup, enabled in CASES.items() if enabled])
def test_flags_that_could_be_read_before_a_fix_read_as_off_after_it(outcomes, setup):
    seen = outcomes[setup]
    assert seen["before"].keys() <= seen["after"].keys()
    assert set(seen["after"].values()) <= {False, "ieee", "none", "highest"}


@pytest.mark.parametrize("setup", [setup for setup, enabled in CASES.items() if not enabled])
def test_nothing_happens_with_tf32_off(outcomes, setup):
    seen = outcomes[setup]
    assert seen["raise"] == seen["warn"] == seen["fix"] == ""
    assert seen["after"] == seen["before"]


def test_an_unknown_policy_is_refused_on_any_device():
    with pytest.raises(archmatrix.Error, match="raise, warn, fix"):
        archmatrix.check_tf32("cpu", "ignore")
