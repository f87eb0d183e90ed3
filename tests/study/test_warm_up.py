import subprocess
import sys

import pytest

# In a process of its own, where no other test has called a kernel.
SCRIPT = """
import gc
from numba.core.registry import CPUDispatcher
from reachset.study.warm_up import warm_up

warm_up()
for kernel in gc.get_objects():
    if type(kernel) is CPUDispatcher and kernel.__name__.endswith("search_rows"):
        print(kernel.__module__, len(kernel.signatures))
"""


@pytest.mark.long
def test_every_engine_gets_as_far_as_its_search():
    ran = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=True)
    compiled = dict(line.split() for line in ran.stdout.splitlines())
    assert set(compiled.values()) == {"1"}, compiled
    assert len(compiled) >= 2
