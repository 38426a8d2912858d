"""Generated code does not depend on the machine that compiles."""

import re
import subprocess
import sys
from pathlib import Path

CODEGEN = Path(__file__).parents[2] / "compiler/codegen"


def test_the_table_of_polynomials_is_what_its_script_prints():
    printed = subprocess.check_output([sys.executable, CODEGEN / "fit_polynomials.py"], text=True)
    assert printed == (CODEGEN / "polynomial_table.inc").read_text()


def test_the_compiler_uses_no_float_whose_width_varies():
    sources = [*CODEGEN.parent.rglob("*.cpp"), *CODEGEN.parent.rglob("*.h")]
    assert len(sources) > 100
    assert [each for each in sources if re.search("long double", each.read_text())] == []
