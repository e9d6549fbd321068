import hashlib
import shutil
import socket
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from pcbench import InputError, load_data


@pytest.fixture
def archive(per_shape, tmp_path, monkeypatch):
    monkeypatch.setenv("PCBENCH_CACHE", str(tmp_path / "cache"))
    path = Path(
        shutil.make_archive(tmp_path / "www/ModelNet40", "zip", tmp_path, per_shape(".off").name)
    )
    checksum = f"md5:{hashlib.md5(path.read_bytes()).hexdigest()}"
    return path, partial(load_data, "modelnet", checksum=checksum, num_points=16, mesh_points=32)


@pytest.fixture
def url(archive):
    handler = partial(SimpleHTTPRequestHandler, directory=archive[0].parent)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/ModelNet40.zip"
        server.shutdown()


def test_downloads_once_with_a_progress_bar(archive, url, capsys):
    path, load = archive
    assert len(load(url=url).test) == 6
    assert "100%" in capsys.readouterr().err
    path.unlink()
    assert len(load(url=url).test) == 6


def test_half_an_archive_fails_its_checksum_and_leaves_nothing(archive, url, tmp_path):
    path, load = archive
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(InputError, match="did not match its checksum"):
        load(url=url)
    assert not [p for p in (tmp_path / "cache").rglob("*") if p.is_file() and p.suffix != ".lock"]
    with pytest.raises(InputError, match="not a whole zip or tar archive"):
        load(root=path)
    path.write_bytes(whole)
    assert len(load(url=url).test) == 6


def test_without_a_network_it_says_where_the_archive_goes(archive, tmp_path):
    path, load = archive
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/ModelNet40.zip"
        with pytest.raises(InputError) as refusal:
            load(url=url)
        place = tmp_path / "cache/downloads/ModelNet40.zip"
        assert url in str(refusal.value) and str(place) in str(refusal.value)
        shutil.copy(path, place)
        assert len(load(url=url).test) == 6
