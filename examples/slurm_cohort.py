"""Analyse a cohort on Slurm, with one job and one GPU for each worker.

    python examples/slurm_cohort.py --jobs 8 --queue gpu --interface ib0 -- \
        patients.csv --slides scans -o cohort

What follows "--" goes to "napari-moozy cohort". Run it on a node that may submit jobs, with the
slides, the cohort, the cache and the Python environment on a disk that all nodes share.
"""

import argparse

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
    "--interface",
    default="lo",
    help="the network that the nodes share; whoever can reach it can run code as you",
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
    job_extra_directives=["--gres=gpu:1"] if given.gpus else [],
    job_script_prologue=[f"export OMP_NUM_THREADS={given.cpus}"],
    nanny=False,  # It would limit torch to one thread, and Slurm already watches the memory.
    worker_extra_args=["--no-dashboard", "--memory-limit", "0"],
    scheduler_options={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
) as cluster:
    cluster.scale(jobs=given.jobs)
    main(["cohort", *given.cohort, "--scheduler", cluster.scheduler_address])
