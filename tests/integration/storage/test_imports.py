import subprocess
import sys

LOAD_SOURCES = """
import sys
from windowshop.storage.sources import source_kinds
print(sorted(source_kinds()), {"duckdb", "pyarrow", "numpy"} & set(sys.modules))
"""


def test_reading_the_config_loads_no_data_library():
    output = subprocess.check_output([sys.executable, "-c", LOAD_SOURCES], text=True)
    assert output == "['amazon', 'diginetica', 'files', 'prepared', 'yoochoose'] set()\n"
