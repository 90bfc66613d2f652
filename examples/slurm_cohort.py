"""Analyse a cohort on Slurm, with one job and one GPU for each worker.

    python examples/slurm_cohort.py --jobs 8 --queue gpu -- \
        patients.csv --slides scans -o cohort

What follows "--" goes to "napari-moozy cohort". Run it on a node that may submit jobs, with the
working folder, the slides, the cohort, the cache and the Python environment on a disk that all
nodes share.
"""

import argparse
from pathlib import Path

import dask
from dask_jobqueue import SLURMCluster

from napari_moozy.cli.main import main

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("--jobs", type=int, default=4)
parser.add_argument("--gpus", type=int, choices=(0, 1), default=1, help="for each job")
parser.add_argument("--cpus", type=int, default=8, help="for each job")
parser.add_argument("--memory", default="32GB")
parser.add_argument("--walltime", default="12:00:00")
parser.add_argument("--queue")
parser.add_argument(
    "--interface", help="the network that the nodes share; by default that of this node's name"
)
parser.add_argument("cohort", nargs="+")
given = parser.parse_args()

with SLURMCluster(
    queue=given.queue,
    cores=1,  # One case at a time; torch uses the job's other cores.
    processes=1,
    job_cpu=given.cpus,
    memory=given.memory,
    walltime=given.walltime,
    interface=given.interface,
    security=True,  # Others can reach that network, so only holders of a new key may connect.
    shared_temp_directory=Path.cwd(),  # The key lies there for the workers, readable only by you.
    job_extra_directives=["--gres=gpu:1"] if given.gpus else [],
    job_script_prologue=[f"export OMP_NUM_THREADS={given.cpus}"],
    nanny=False,  # It would limit torch to one thread, and Slurm already watches the memory.
    worker_extra_args=["--no-dashboard", "--memory-limit", "0"],
    scheduler_options={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
) as cluster:
    cluster.scale(jobs=given.jobs)
    keys = cluster.security
    tls = {
        "ca-file": keys.tls_ca_file,
        "client.cert": keys.tls_client_cert,
        "client.key": keys.tls_client_key,
    }
    dask.config.set({f"distributed.comm.tls.{name}": text for name, text in tls.items()})
    main(["cohort", *given.cohort, "--scheduler", cluster.scheduler_address])
