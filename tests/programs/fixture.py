"""Write tests/format<N>.zip: a small store and netCDF file as this version saves them.

Run `python -m tests.programs.fixture` before a release that has a new format, and never after it.
"""

import shutil
import tempfile
from pathlib import Path

import fastq
from fastq.storage.files import write_netcdf
from fastq.version import FORMAT

study = {
    "config": fastq.Config(num_trials=6, if_natural=True, phases=[fastq.Phase(start=4, addicted=False)]),
    "seeds": [0, 7, 2**62],
    "sweep": {"alpha": [0.1, 0.5], "surge_on": ["all", "drug"]},
    "record": ["q", "q_final", "mean_rpe", "steps", "step_action", "found_natural"],
    "reduce": ["q_final", "found_natural"],
}
with tempfile.TemporaryDirectory() as folder:
    name = f"format{FORMAT}"
    write_netcdf(Path(folder, f"{name}.nc"), fastq.simulate(**study, store=Path(folder, f"{name}.zarr")))
    shutil.make_archive(str(Path(__file__).parent.parent / name), "zip", folder)
