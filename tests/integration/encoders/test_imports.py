import subprocess
import sys

USE_STORED_FITS = """
import sys
import numpy as np
from windowshop.models.data.catalogue import Vectors
from windowshop.models.encoders.pca import Pca
from windowshop.models.encoders.ridge import CrossFit

values = np.eye(3)
rows = np.ones(3, dtype=bool)
pca = Pca(np.zeros(3), np.eye(2, 3), np.ones(2))
pca.reduce(Vectors(values, rows))
pca.variance_kept(values, rows)
CrossFit(np.ones((5, 3, 2)), np.ones((5, 2))).predict(values, np.arange(3))
print(*sys.modules)
"""


def test_using_a_stored_pca_or_regression_does_not_import_scikit_learn():
    result = subprocess.run([sys.executable, "-c", USE_STORED_FITS], capture_output=True, text=True, check=True)
    modules = set(result.stdout.split())
    assert "numpy" in modules and not modules & {"sklearn", "scipy"}
