"""op_host, compiled against a stand-in for CANN: it agrees with the schemas and the kernels' entries."""

import itertools
import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from ms_custom_ops import specs
from ms_custom_ops.backends import ascend_build, ascend_package, library

CANN = Path(__file__).parents[2] / "op_impl/emulator/cann"
RULES = library.load("cpu")
KERNELS = [name for name, schema in RULES.schemas.items() if "ascend" in schema.backends]


@pytest.fixture(scope="module")
def launches():
    """A launch of each kernel, from the specs."""
    found = {}
    for spec in specs.families().values():
        for call in [make("float32", 3) for make in [*spec.large.values(), *spec.small.values()]]:
            forward = call.launch()
            outputs = [np.zeros(shape, dtype) for shape, dtype in forward.outputs()]
            found |= {x.kernel: x for x in (call.gradient_launch(call.douts(), outputs), forward) if x}
    return found


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cann") / "project"
    ascend_build.write_project(folder, None)
    return folder


@pytest.fixture(scope="module")
def op_build(project):
    """Runs op_build.h, built with the include paths and the standard of CANN's template."""
    sources = [word for file in sorted(project.glob("op_host/*.cpp")) for word in ("-include", file)]
    flags = ["-std=c++11", f"-I{CANN}", f"-I{project}/op_kernel"]
    program = project / "op_build"
    subprocess.run(["c++", *flags, *sources, "-xc++", CANN / "op_build.h", "-o", program], check=True)
    return lambda *words: subprocess.run([program, *words], capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def definitions(op_build):
    names = {schema.symbol: name for name, schema in RULES.schemas.items()}
    return {names[definition["name"]]: definition for definition in json.loads(op_build().stdout)}


def combinations(params):
    return list(zip(*(param["dtypes"] for param in params), strict=True))


def each(name, dtypes, shapes):
    """A dtype for each tensor, from one for each input."""
    schema = RULES.schemas[name]
    return [dtypes[schema.inputs.index(argument)] for argument in schema.arguments(len(shapes))]


def call(op_build, name, shapes, dtypes, attrs):
    schema, words = RULES.schemas[name], dict.fromkeys(RULES.schemas[name].inputs, "")
    for argument, dtype, shape in zip(
        schema.arguments(len(shapes)), each(name, dtypes, shapes), shapes, strict=True
    ):
        words[argument] += " ".join(map(str, [dtype, *shape])) + ";" * (argument in schema.lists)
    outputs = ["? ?;" * len(schema.outputs)] * schema.lists_outputs
    return op_build(schema.symbol, *words.values(), *(str(float(value)) for value in attrs), *outputs)


def test_every_operator_has_a_definition(definitions):
    assert set(definitions) == set(KERNELS)


@pytest.mark.parametrize("name", KERNELS)
def test_names_and_order(name, definitions, project):
    definition, schema = definitions[name], RULES.schemas[name]
    assert [param["name"] for param in definition["inputs"]] == schema.inputs
    assert [param["name"] for param in definition["outputs"]] == schema.cann_outputs
    assert [[param["name"], param["type"]] for param in definition["attrs"]] == schema.attrs
    assert [param["name"] for param in definition["inputs"] if param["kind"] == "dynamic"] == schema.lists
    assert all((param["kind"] == "dynamic") == schema.lists_outputs for param in definition["outputs"])
    assert all(param["contiguous"] for param in definition["inputs"])
    assert tuple(definition["socs"]) == ascend_package.SOCS

    kernel = (project / f"op_kernel/mco_{name}.cpp").read_text()
    (arguments,) = re.findall(rf"void\s+mco_{name}\((.*?)\)", kernel, re.DOTALL)
    assert re.findall(r"GM_ADDR\s+(\w+)", arguments) == [
        *schema.inputs,
        *schema.cann_outputs,
        "workspace",
        "tiling",
    ]
    assert set(re.findall(r"\bDTYPE_(\w+)", kernel)) <= {
        x.upper() for x in schema.inputs + schema.cann_outputs
    }


@pytest.mark.parametrize("name", KERNELS)
def test_dtypes_are_just_those_that_the_schema_accepts(name, definitions, launches):
    """MindSpore would silently cast a combination that the definition lacks."""
    shapes, attrs = [x.shape for x in launches[name].inputs], launches[name].attrs
    declared = combinations(definitions[name]["inputs"] + definitions[name]["outputs"])
    schema = RULES.schemas[name]
    count = len(schema.inputs)
    assert declared == [tuple(call[: count + len(schema.cann_outputs)]) for call in schema.dtypes]
    outputs = {tuple(call[:count]): call[count:] for call in schema.dtypes}
    others = ["float32", "float16", "bfloat16", "float64", "int8", "int32", "int64"]
    for call, index, dtype in itertools.product(outputs, range(count), others):
        near = (*call[:index], dtype, *call[index + 1 :])
        if near in outputs:
            assert RULES.check(name, shapes, each(name, near, shapes), attrs)[1] == outputs[near]
        else:
            with pytest.raises(TypeError, match="has dtype"):
                RULES.check(name, shapes, each(name, near, shapes), attrs)


@pytest.mark.parametrize("name", KERNELS)
def test_inference_and_tiling(name, definitions, op_build, launches, project):
    _, inputs, attrs = launches[name]
    dtypes = combinations(definitions[name]["inputs"])[-1]
    answer = json.loads(call(op_build, name, [x.shape for x in inputs], dtypes, attrs).stdout)
    out_dtypes = RULES.schemas[name].dtypes[-1][len(dtypes) :]
    shapes = [list(y.value.shape) for y in specs.expected(name, inputs, attrs)[: len(out_dtypes)]]
    assert answer["outputs"] == [list(pair) for pair in zip(shapes, out_dtypes, strict=True)]

    entry = (project / f"op_kernel/mco_{name}.cpp").read_text()
    uses_cubes, has_barrier = "KERNEL_TYPE_MIX_AIC" in entry, "KERNEL_TYPE_MIX_AIV" in entry
    assert 1 <= answer["blocks"] <= (20 if uses_cubes else 40)  # the chip's cube cores, or its vector cores
    assert answer["schedule_mode"] == has_barrier
    assert (answer["workspace"] >= 16 << 20) == (has_barrier or uses_cubes)


def test_tiling_reports_a_broken_rule(op_build):
    result = call(op_build, "rms_norm", [[300, 512], [5]], ["float32"] * 2, [0.5])
    assert result.returncode == 1
    assert "rms_norm: weight has shape [5], but needs [512]" in result.stderr
