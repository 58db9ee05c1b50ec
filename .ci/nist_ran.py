"""Given pytest's JUnit report, fail if NIST's data sets are there but their tests did not all run.

test_nist.py reads ``$NIST_FOLDER``, test_nist_nonlinear.py ``$NIST_FOLDER-nonlinear``, and so on.
"""

import os
import sys
from pathlib import Path
from xml.etree import ElementTree

report = ElementTree.parse(sys.argv[1])
for module in Path("tests/accuracy").glob("test_nist*.py"):
    suffix = module.stem.removeprefix("test_nist").replace("_", "-")
    folder = Path(os.environ["NIST_FOLDER"].rstrip("/") + suffix)
    cases = [
        case
        for case in report.iter("testcase")
        if module.stem in case.get("classname", "").split(".")
    ]
    skipped = sum(case.find("skipped[@type='pytest.skip']") is not None for case in cases)
    if folder.is_dir() and (skipped or not cases):
        sys.exit(
            f"{folder} is there, but {module} ran {len(cases) - skipped} of {len(cases)} tests."
        )
