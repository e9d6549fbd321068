import shutil
import zipfile
from pathlib import Path

import laspy
import numpy as np
import pytest
import torch
import trimesh
from PIL import Image

import pcbench
from pcbench import Evaluator, Run, cli
from pcbench.data.furniture import make_furniture
from pcbench.io.scans import read_scan
from pcbench.training.published import _PROBLEMS
from tests.helpers import TINY, randomise, rows_of


def predict(run, *arguments, code=0):
    assert cli.run(["predict", f"run={run}", *arguments]) == code


def held_out(run):
    return pcbench.load_data(**Run(run).config["data"]).test


def save_table(path, positions, **fields):
    names = {"colors": ",red,green,blue", "normals": ",nx,ny,nz", "intensity": ",intensity"}
    header = "x,y,z" + "".join(names[name] for name in fields)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    table = np.hstack([positions, *fields.values()])
    np.savetxt(path, table, "%.17g", ",", header=header, comments="")


def test_a_folder_is_classified_as_the_test_set_was(trained, tmp_path, capsys):
    test, folder = held_out(trained), tmp_path / "mes données"
    for index in range(15):
        save_table(folder / f"={index:02}.csv", test[index].positions.numpy() * 40 + 5_000_000)
    mesh = make_furniture("chair", np.random.default_rng(0))
    trimesh.Trimesh(mesh.vertices, mesh.triangles).export(folder / "mesh.stl")
    (folder / "broken.ply").write_text("ply")
    for _ in range(2):  # its own table is no input
        predict(trained, f"input={folder}", f"output={folder}/all.csv", code=2)
        assert "broken.ply" in (errors := capsys.readouterr().err) and "1 of 17" in errors
    rows = rows_of(folder / "all.csv")
    assert list(rows[0])[:4] == ["file", "prediction", "confidence", "prediction_2"]
    assert (rows[0]["file"], rows[-1]["file"]) == ("'=00.csv", "mesh.stl")
    scores = ([float(row[f"confidence{n}"]) for n in ("", "_2", "_3")] for row in rows)
    assert all(own == sorted(own)[::-1] and sum(own) == pytest.approx(1, 1e-4) for own in scores)
    clouds = test.clouds().dense
    centred = clouds - clouds.mean(dim=1, keepdim=True)
    placed = pcbench.Clouds.from_dense(centred / centred.norm(dim=2).amax(dim=1)[:, None, None])
    expected = pcbench.load(trained)(placed).argmax(dim=1)
    assert [row["prediction"] for row in rows[:15]] == [test.problem.classes[i] for i in expected]


def test_another_up_axis_gives_the_same_answer(trained):
    upright = held_out(trained)[0].positions.numpy()
    np.save("z.npy", upright)
    np.save("y.npy", upright[:, [1, 2, 0]])
    predict(trained, "input=z.npy")
    predict(trained, "input=y.npy", "up_axis=y", "output=y.csv")
    assert rows_of(Path("y.csv"))[0] == rows_of(Path("predictions.csv"))[0] | {"file": "y.npy"}


def test_a_scene_comes_back_point_for_point(trained_rooms):
    test = held_out(trained_rooms)
    room = test[0]
    expected = Evaluator(pcbench.load(trained_rooms), test.problem).predict(room)
    columns = {name: room.fields[name].numpy() for name in test.problem.features}
    positions = room.positions.double().numpy() + np.array([512_000, 5_400_000, 96])
    save_table(
        "room.csv",
        np.insert(positions, 7, np.nan, 0),
        **{k: np.insert(v, 7, 0, 0) for k, v in columns.items()},
    )
    predict(trained_rooms, "input=room.csv", "output=labelled.ply")
    scan = read_scan(Path("labelled.ply"))
    found = scan.contents.columns
    assert (found["label"][7], found["confidence"][7], scan.valid[7]) == (-1, 0, False)
    assert np.array_equal(scan.points.positions[scan.valid], positions)
    assert (found["label"][scan.valid] == expected[0].numpy()).mean() > 0.99
    assert np.allclose(scan.points.fields["normals"][scan.valid], columns["normals"])


def test_las_keeps_its_header_and_gets_estimated_normals(trained_rooms, refusal):
    room = held_out(trained_rooms)[0]
    header = laspy.LasHeader(point_format=2)
    header.offsets, header.scales = [512_000, 5_400_000, 0], [0.001] * 3
    header.vlrs.append(laspy.VLR("mine", 1, "a coordinate system", b"kept"))
    las = laspy.LasData(header)
    las.xyz = room.positions.double().numpy() + header.offsets
    Path("scans").mkdir()
    las.write("scans/grey.las")
    las.red, las.green, las.blue = (room.fields["colors"].numpy().T * 65535).astype(np.uint16)
    las.write("scans/room.las")
    assert "has no colors" in refusal("predict", f"run={trained_rooms}", "input=scans/grey.las")
    predict(trained_rooms, "input=scans", code=2)
    back = laspy.read("predictions/room.las")
    assert np.array_equal(back.X, las.X) and back.vlrs[0].record_data == b"kept"
    assert back["confidence"].min() > 0 and not Path("predictions/grey.las").exists()
    for clash in (
        ["input=scans", "output=scans"],
        ["input=scans/room.las", "output=scans/../scans"],
    ):
        assert "none is overwritten" in refusal("predict", f"run={trained_rooms}", *clash)


def test_parts_of_a_mesh_go_to_its_vertices(trained_parts, refusal):
    mesh = make_furniture("lamp", np.random.default_rng(0))
    trimesh.Trimesh(mesh.vertices, mesh.triangles, process=False).export("lamp.ply")
    problem = Run(trained_parts).problem
    for chosen in (["category=lamp"], []):
        predict(trained_parts, "input=lamp.ply", "output=parts.npy", *chosen)
        owners = {problem.categories[problem.part_owners[i]] for i in np.load("parts.npy")["label"]}
        assert len(np.load("parts.npy")) == len(mesh.vertices)
        assert owners == {"lamp"} if chosen else len(owners) == 1
    command = ["predict", f"run={trained_parts}", "input=lamp.ply"]
    assert "Did you mean 'lamp'" in refusal(*command, "category=lump")
    assert "is not valid" in refusal(*command, "output=parts.obj")


def test_own_label_ids_come_back_without_the_training_data(train, tmp_path):
    random = np.random.default_rng(0)
    (tmp_path / "mine").mkdir()
    for index in range(10):
        points = random.uniform(-1, 1, (64, 3))
        np.savetxt(f"mine/{index}.xyz", np.c_[np.where(points[:, 2] > 0, 70, 3), points])
    own = ["data=folder", "data.root=mine", "data.columns=[label,x,y,z]", "trainer.max_epochs=40"]
    run = train(*own, "transform=none", "recipe.lr=0.01", base=TINY)
    shutil.move("mine/0.xyz", "scan.xyz")
    shutil.rmtree("mine")
    predict(run, "input=scan.xyz", "format=npy")
    found = np.load("predictions/scan.npy")
    assert (found["label"] == found["original_label"]).mean() > 0.8


@pytest.mark.parametrize("benchmark", ["scannet", "semantickitti"])
def test_submissions(benchmark, trained_rooms, refusal):
    problem = _PROBLEMS[benchmark]
    pcbench.save(randomise(pcbench.create_model("spvcnn", problem, width=0.125)), "model.ckpt")
    points = torch.rand(50, 4).numpy()
    for folder in ("in/sequences/11/velodyne", "in/scene0707_00"):
        Path(folder).mkdir(parents=True)
    points.tofile("in/sequences/11/velodyne/000003.bin")
    cloud = trimesh.PointCloud(points[:, :3], np.full((50, 4), 99, np.uint8))
    cloud.export("in/scene0707_00/scene0707_00_vh_clean_2.ply")
    predict("model.ckpt", "input=in", f"format={benchmark}")
    if benchmark == "scannet":
        ids = np.loadtxt("predictions/scene0707_00.txt", int)
    else:
        with zipfile.ZipFile("predictions.zip") as archive:
            ids = np.frombuffer(archive.read("sequences/11/predictions/000003.label"), "<u4")
    assert len(ids) == 50 and set(ids) <= set(problem.label_ids)
    assert "that benchmark's" in refusal(
        "predict", f"run={trained_rooms}", "input=in", f"format={benchmark}"
    )


def test_images_go_through_every_command(train, refusal, tmp_path):
    random = np.random.default_rng(0)
    for label, name in enumerate(["level", "upright"]):
        (tmp_path / "photos" / name).mkdir(parents=True)
        for index in range(10):
            wave = np.sin(np.indices((40, 36))[label] / 3 + random.random())
            pixels = 128 + 80 * wave + random.normal(0, 8, wave.shape)
            Image.fromarray(pixels.astype(np.uint8)).save(f"photos/{name}/{index}.png")
    base = ["data=folder", "data.root=photos", "logger=none"]
    assert "takes point clouds" in refusal("train", *base)
    assert "Leave out transform" in refusal(
        "train", *base, "model=bow_svm", "+transform.rotation.level=9"
    )
    run = Run(train("model=bow_svm", "model.words=8", "logger=wandb", base=base))
    assert run.info["splits"] == {"train": 16, "test": 4} and run.metrics["test/accuracy"] == 1
    assert [sweep.name for sweep in run.sweeps] == ["rotation", "resolution"]
    report = (run.path / "report.html").read_text("utf-8")
    assert "data:image/jpeg" in report and "Cross-validation on the training data chose" in report
    train("model=tiny_knn", base=base, folder="tiny")
    assert cli.run(["eval", "run=tiny", "sweep=rotation_points", "logger=none"]) == 0
    assert cli.run(["compare", "runs=[run,tiny]"]) == 0
    predict(run.checkpoint("best"), "input=photos")
    assert all(
        row["file"].startswith(row["prediction"]) for row in rows_of(Path("predictions.csv"))
    )
