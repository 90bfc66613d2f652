"""``napari-moozy cohort``: tables, resuming and workers."""

import csv
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import distributed
import h5py
import numpy as np
import openpyxl
import psutil
import pytest
from support import (
    DATA,
    SMALL,
    random_features,
    stained,
    write_checkpoint,
    write_tiff,
    write_trident,
)

from napari_moozy import MoozyError, analyze_case, load_case
from napari_moozy.cohort import case_job
from napari_moozy.cohort.listing import find_cases
from napari_moozy.cohort.run import choices_to_carry_on
from napari_moozy.cohort.workers import Workers, _local_cluster, worker_environments
from napari_moozy.pipeline.loading import encoder_and_cutting
from napari_moozy.records import no_progress
from napari_moozy.store.cohort import load_cohort

OTHER_ENCODER = ("--patch-encoder", "demo")
CLEAN = "case_id,slide,age,kind\n001,001.a,61.5,=x\n001,001.b,61.5,=x\n002,002.a,,é\n"


def status(folder):
    with (folder / "status.csv").open(encoding="utf-8-sig") as file:
        return {row["case_id"]: (row["status"], row["message"]) for row in csv.DictReader(file)}


@pytest.mark.slow
def test_a_cohort_holds_each_cases_own_result(cohort_folder, study):
    with h5py.File(cohort_folder / "embeddings.h5") as file:
        ids, features = file["case_id"].asstr()[()].tolist(), file["features"][()]
    assert ids == [f"{number:03}" for number in range(40)]
    assert status(cohort_folder) == dict.fromkeys(ids, ("done", ""))
    expected = analyze_case(sorted(study.glob("features/007.*")), SMALL)
    np.testing.assert_allclose(features[7], expected.embedding, atol=1e-6)
    assert (
        load_case(cohort_folder / "cases/007").slides[1].maps.keys()
        == expected.slides[1].maps.keys()
    )


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8"),
        (
            "Study\n\n Patient ;Slide ID;Age;Kind\n"
            "001; 001.A.h5 ;61,5;=x\n;;;\n"
            "001;001.b.svs;61,5;=x\n002;002.a;[Not Available];é\n",
            "cp1252",
        ),
        (
            "PATIENT\tFILENAME\tage\tkind\r\n001\tC:\\f\\001.a.h5\t61.5\t=x\r\n"
            "001\t001.b\t61.5\t=x\r\n002\t002.a\tNA\té\r\n",
            "utf-16",
        ),
        (CLEAN, "xlsx"),
    ],
)
def test_tables_as_people_save_them(run_cohort, tmp_path, text, encoding):
    if encoding == "xlsx":
        book = openpyxl.Workbook()
        for line in text.splitlines():
            book.active.append(line.split(","))
        for cell in book.active["D"]:
            cell.data_type = "s"
        book.save(table := tmp_path / "table.xlsx")
    else:
        (table := tmp_path / "table.txt").write_bytes(text.encode(encoding))
    assert run_cohort(table, "--no-heatmaps").status == 0
    cohort = load_cohort(tmp_path / "cohort")
    assert (cohort.case_ids, cohort.slide_names) == (["001", "002"], ["001.a", "001.b", "002.a"])
    assert cohort.labels.numbers(cohort.labels.require("age")) == [61.5, 61.5, None]
    assert cohort.labels.texts(cohort.labels.require("kind")) == ["=x", "=x", "é"]
    assert ",'=x" in (tmp_path / "cohort/labels.csv").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "patient,slide\nA,001.a\nB,002.a\nC,001.a.h5\n",
            "rows 2, 4 give the slide 001.a.h5 to both A and C",
        ),
        ("patient,slide\nA,001.a\n,002.a\n", "row 3: patient is blank"),
        ("patient,slide\nA,1.a\n", "but 001.a.h5: check the ID's leading zeros"),
        ("patient,slide\nA,001.a\nB,twin\n", "row 3: twin could be"),
        ("name,file\nA,001.a\n", "no header row"),
    ],
)
def test_a_table_that_would_mislead_is_refused(run_cohort, study, tmp_path, text, message):
    folder = shutil.copytree(study / "features", tmp_path / "features")
    for name in ("x", "y"):
        write_trident(folder / name / "twin.h5", random_features(3))
    run = run_cohort(text, slides=folder)
    assert (run.status, message in run.err, (tmp_path / "cohort").exists()) == (2, True, False)


@pytest.mark.parametrize(
    ("name", "cases"), [("panther-TCGA_BRCA_survival_test", 186), ("slideflow-breast_labels", 940)]
)
def test_real_tables(public_data, tmp_path, name, cases):
    with (table := public_data / f"tables/{name}.csv").open() as file:
        _, *rows = csv.reader(file)
    for row in rows:
        (tmp_path / f"{row[1]}.h5").touch()
    listing = find_cases(table, tmp_path, print)
    assert len(listing.cases) == len({row[0] for row in rows}) > cases / 2
    assert sum(len(it.files) for it in listing.cases) == len({row[1] for row in rows})


def test_it_carries_on_past_bad_slides_and_redoes_nothing(run_cohort, study, tmp_path, monkeypatch):
    analysed, analyze = [], case_job.analyze_case
    monkeypatch.setattr(
        case_job,
        "analyze_case",
        lambda *a, **k: analysed.append(k["case_id"]) or analyze(*a, **k),
    )
    folder, inside = shutil.copytree(study / "features", tmp_path / "features"), "features/cohort"
    whole = (folder / "003.a.h5").read_bytes()
    (folder / "003.a.h5").write_bytes(whole[:900])
    table = "patient,slide\nA,001.a\n../B,002.a\nC,003.a\nD,gone\n"
    assert run_cohort(table, slides=folder, output=inside).status == 1
    outcomes = status(tmp_path / inside)
    assert [state for state, _ in outcomes.values()] == ["done", "done", "failed", "failed"]
    assert "003.a.h5 is damaged" in outcomes["C"][1]
    assert "row 5: there is no gone" in outcomes["D"][1]
    assert len(list((tmp_path / inside / "cases").iterdir())) == 2

    (folder / "003.a.h5").write_bytes(whole)
    (folder / "001.a.h5").touch()
    (tmp_path / inside / "embeddings.h5").write_text("damaged")
    table = table.replace("D,gone", "E,004.a\n../b,002.b")
    assert run_cohort(table, slides=folder, output=inside).status == 0
    assert run_cohort(table, slides=folder, output=inside).status == 0
    assert analysed == ["A", "../B", "C", "../B", "C", "E"]

    run = run_cohort(table, "--model", DATA / "options.pt", slides=folder, output=inside)
    assert run.status == 2
    assert "A, C, E" in run.err
    assert "different models" in run.err


def test_slides_of_one_name_go_by_their_folders(run_cohort, tmp_path):
    for seed, name in enumerate("AB"):
        path = write_trident(
            tmp_path / f"f/{name}/HE.h5",
            random_features(4, seed=seed),
            patch_size=512,
            patch_size_level0=512,
        )
        os.utime(path, (0, 0))
    table, embeddings = "patient,slide\nP,{}/HE.svs\nQ,{}/HE.svs\nR,C/HE.svs\n", []
    for order in ("AB", "BA"):
        assert run_cohort(table.format(*order), slides=tmp_path / "f").status == 1
        embeddings.append(load_cohort(tmp_path / "cohort").embeddings)
    np.testing.assert_array_equal(embeddings[0], embeddings[1][::-1])
    assert "no C/HE.svs" in status(tmp_path / "cohort")["R"][1]
    assert "512 pixels" in status(tmp_path / "cohort")["P"][1]


@pytest.fixture
def begun_cohort(run_cohort, tmp_path):
    """Begin a cohort with some flags, and give the choices that would carry it on."""
    slides, folder = tmp_path / "slides", tmp_path / "cohort"
    write_tiff(slides / "a.tif", stained(448, 448))
    model = write_checkpoint(tmp_path / "model.pt", feat_dim=48)

    def begin(*flags, is_from_release=False):
        run = run_cohort("patient,slide\nP,a\n", "--model", model, *flags, slides=slides)
        assert run.status == 0, run.err
        stored = json.loads((folder / "cohort.json").read_text())
        assert stored["format_version"] == 2
        if is_from_release:
            released = json.loads((DATA / "format-1/cohort/cohort.json").read_text())
            assert not {"patch_encoder", "precision", "mpp"} & released.keys()
            stored = {key: stored[key] for key in released} | {"format_version": 1}
            (folder / "cohort.json").write_text(json.dumps(stored))
        return choices_to_carry_on(folder, find_cases(tmp_path / "table.csv", slides, print))

    return begin


@pytest.mark.slow
@pytest.mark.parametrize("is_from_release", [False, True])
@pytest.mark.parametrize("precision", ["auto", "bf16", "int8"])
def test_a_cohort_carries_on_with_its_patch_encoder_and_precision(
    begun_cohort, is_from_release, precision
):
    flags = *OTHER_ENCODER, "--precision", precision, "--no-heatmaps"
    options, mpp = begun_cohort(*flags, is_from_release=is_from_release)
    assert encoder_and_cutting(options)[0].name == "demo-descriptor-1"
    assert (options.precision, options.heatmaps, mpp) == (precision, False, {})


@pytest.mark.slow
def test_a_cohort_with_no_special_choice_stays_open_to_the_first_release(cohort_folder):
    assert json.loads((cohort_folder / "cohort.json").read_text())["format_version"] == 1


def test_pixel_sizes_that_cannot_be_known_again_are_not_guessed(begun_cohort, tmp_path):
    flags = *OTHER_ENCODER, "--no-heatmaps", "--mpp", "a=0.45", "--mpp", "0.25"
    assert begun_cohort(*flags)[1] == {str(tmp_path / "slides/a.tif"): 0.45, "*": 0.25}
    moved = shutil.copytree(tmp_path / "slides", tmp_path / "moved")
    with pytest.raises(MoozyError, match=r"pixel size for .*a\.tif, which is not among"):
        choices_to_carry_on(tmp_path / "cohort", find_cases(tmp_path / "table.csv", moved, print))
    with pytest.raises(MoozyError, match="pixel sizes that it did not keep"):
        begun_cohort(*flags, is_from_release=True)


def test_a_released_cohort_does_not_know_its_encoders_folder(tmp_path):
    stored = json.loads((DATA / "format-1/cohort/cohort.json").read_text())
    stored["method"]["patch_encoder"], stored["model"] = "local-0123456789ab", str(SMALL)
    (tmp_path / "cohort.json").write_text(json.dumps(stored))
    (tmp_path / "table.csv").write_text("patient,slide\np0,s0\n")
    listing = find_cases(tmp_path / "table.csv", DATA / "format-1/features", print)
    with pytest.raises(MoozyError, match="begun with a patch encoder from a folder"):
        choices_to_carry_on(tmp_path, listing)


@pytest.mark.slow
@pytest.mark.parametrize("workers", [Workers(), Workers(count=1)])
def test_an_unexpected_error_shows_its_traceback_and_stops_no_other_job(workers, caplog):
    def faulty_job(number, progress):
        if number == 2:
            raise MoozyError("Give a pixel size.", settings=["mpp"])
        return 6 // number

    outcomes = dict(workers.run(faulty_job, [0, 2, 3], no_progress))
    assert str(outcomes[0]).startswith("Unexpected ZeroDivisionError")
    assert (outcomes[2].settings, outcomes[3]) == (("mpp",), 2)
    (logged,) = (record.message for record in caplog.records if record.name == "napari_moozy")
    assert "Traceback" in logged
    assert "in faulty_job\n" in logged


def test_workers_get_a_gpu_each():
    assert [it["CUDA_VISIBLE_DEVICES"] for it in worker_environments(2, ["3", "5"])] == ["3", "5"]
    with pytest.raises(MoozyError, match="more than the 2 GPU"):
        worker_environments(3, ["0", "1"])


def wait_for(condition, process=None):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        assert process is None or process.poll() is None
        time.sleep(0.01)


def turnstile(folder):
    """Make a worker plugin under which a case takes a ticket from a folder, or waits for one."""

    class Turnstile(distributed.WorkerPlugin):
        def setup(self, worker):
            analyze = case_job.analyze_case

            def analyze_with_ticket(*files, **options):
                while not (folder / "open").exists():
                    for ticket in folder.glob("ticket-*"):
                        with suppress(FileNotFoundError):  # The other worker took it.
                            ticket.unlink()
                            return analyze(*files, **options)
                    (folder / f"waiting-{os.getpid()}").touch()
                    time.sleep(0.01)
                return analyze(*files, **options)

            case_job.analyze_case = analyze_with_ticket

    return Turnstile()


@pytest.mark.slow
def test_killed_workers_and_a_killed_command_lose_nothing(
    cli, study, cohort_folder, tmp_path, slide_path, request
):
    def saved():
        files = tmp_path.glob("cohort/cases/*/case.moozy")
        return {file: file.stat().st_mtime_ns for file in files}

    def let_through(cases):
        for number in range(len(saved()), cases):
            (tmp_path / f"ticket-{number}").touch()
        wait_for(lambda: len(saved()) == cases, process)

    with _local_cluster(2) as cluster:
        with distributed.Client(cluster, set_as_default=False) as client:
            client.register_plugin(turnstile(tmp_path))
        command = ["cohort", study / "table.csv", "--slides", study / "features", "--model", SMALL]
        command += ["-o", tmp_path / "cohort", "--scheduler", cluster.scheduler_address]
        process = subprocess.Popen([sys.executable, "-m", "napari_moozy", *command])
        request.addfinalizer(process.kill)
        let_through(2)
        victim, other = (worker.pid for worker in cluster.workers.values())
        (waiting := tmp_path / f"waiting-{victim}").unlink(missing_ok=True)
        wait_for(waiting.exists, process)  # It has finished its saving, and holds a later case.
        ours = map(psutil.Process, (os.getpid(), process.pid, victim, other))
        sockets = (socket for member in ours for socket in member.net_connections())
        assert {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"} == {"127.0.0.1"}
        psutil.Process(victim).kill()
        wait_for(lambda: not psutil.pid_exists(victim), process)
        let_through(15)
        process.kill()
        process.wait()
        before = saved()
        assert len(before) == 15
        (tmp_path / "open").touch()
        assert cli(*command).status == 0
        extracting = ("extract", slide_path, "-o", tmp_path / "f", "--model", "demo")
        assert cli(*extracting, "--scheduler", cluster.scheduler_address).status == 0
    assert saved().items() >= before.items()
    assert (tmp_path / "f/slide.h5").exists()
    ours, expected = load_cohort(tmp_path / "cohort"), load_cohort(cohort_folder)
    assert ours.case_ids == expected.case_ids
    np.testing.assert_allclose(ours.embeddings, expected.embeddings, atol=1e-5)


@pytest.mark.slow
def test_the_slurm_example_with_a_stand_in_for_sbatch(study, cohort_folder, tmp_path):
    commands = {
        "sbatch": f'cp "$1" {tmp_path}/job; bash {tmp_path}/job >/dev/null 2>&1 &\necho $!',
        "scancel": "true",
    }
    for name, body in commands.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    (table := tmp_path / "table.csv").write_text("patient,slide\n000,000.a\n000,000.b\n")
    example = [Path(__file__).parents[2] / "examples/slurm_cohort.py", "--jobs=1", "--cpus=1"]
    example += ["--interface=lo", "--"]
    cohort = [table, "--slides", study / "features", "--model", SMALL, "-o", tmp_path / "cohort"]
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    subprocess.run(
        [sys.executable, *example, *cohort], env=environment, cwd=tmp_path, check=True, timeout=120
    )
    assert "tls://" in (tmp_path / "job").read_text()
    assert "#SBATCH --gres=gpu:1" in (tmp_path / "job").read_text()
    embeddings = (load_cohort(it).embeddings[0] for it in (tmp_path / "cohort", cohort_folder))
    np.testing.assert_allclose(*embeddings, atol=1e-5)


@pytest.mark.slow
def test_the_sample_cohort(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("napari_moozy.samples.cohort._SAMPLE_NUMBERS", range(9000, 9002))
    assert cli("demo", "--cohort", "--headless", "-o", tmp_path / "demo").status == 0
    cohort = load_cohort(tmp_path / "demo/cohort")
    assert (len(cohort.case_ids), cohort.columns[0]) == (2, "lesion")
