import shutil
import zipfile

import pytest
from click.testing import CliRunner

from lb_agent.cli import main
from lb_assets.disks import using_cache
from lb_assets.formats.decompress import unpack
from lb_assets.formats.files import cached_checksum
from lb_assets.formats.reference import Reference
from lb_assets.options import Options
from lb_assets.workspace.registry import find_dataset, register
from lb_assets.workspace.space import cache_sizes, clear_cache

KEY = "0123456789abcdef01234567"
USERS_FILES = [
    "notes.txt",
    "samples/S1.bam",
    "samples/S2/fragments.store",
    f"samples/{KEY}/reads.bam",
    "references/hg38/genome.2bit",
    "archives/2024.zip",
    "archives/.snapshot/old.zip",
    "tracks/.a.bw.12345678.part",
]


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and path.name != ".plasmagraph.lock")
    return {path.relative_to(folder).as_posix(): path.stat().st_size for path in found}


def write(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("content")
    return path


@pytest.fixture
def archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as handle:
        handle.writestr("one.txt", "1")
        handle.writestr("deep/two.txt", "22")
    return tmp_path / "a.zip"


def test_only_what_the_product_wrote_is_counted_and_deleted(tmp_path, archive):
    cache = tmp_path / "scratch"
    for name in USERS_FILES:
        write(cache / name)
    own = files(cache)
    (tmp_path / "g.fa").write_text(">chr1\nACGTACGT\n")
    Reference(tmp_path / "g.fa", cache).as_fasta(["chr1"])
    cached_checksum(archive, cache)
    unpack(archive, cache)
    write(cache / f"samples/{KEY}/methylation.store")
    write(cache / f"samples/{KEY}/.fragments.store.0123abcd.part")  # as killed runs leave them
    write(cache / "archives/.ab_12xyz/files/half.txt")
    written = sum(files(cache).values()) - sum(own.values())
    assert cache_sizes(cache).total() == written
    assert clear_cache(cache) == written
    assert files(cache) == own


def test_a_link_is_never_followed_out_of_the_cache(tmp_path):
    kept = write(tmp_path / "mine" / "fragments.store")
    for kind in ("samples", "tracks"):
        (tmp_path / "cache" / kind).mkdir(parents=True)
        (tmp_path / "cache" / kind / KEY).symlink_to(kept.parent)
    assert clear_cache(tmp_path / "cache") == 0
    assert kept.exists()


def test_a_clearing_that_is_cut_short_leaves_no_half_entry(tmp_path, archive, monkeypatch):
    def cut_short(folder):
        (folder / "one.txt").unlink()
        raise KeyboardInterrupt

    unpack(archive, cache := tmp_path / "cache")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shutil, "rmtree", cut_short)
        clear_cache(cache)
    assert files(unpack(archive, cache)) == {"one.txt": 1, "deep/two.txt": 2}
    clear_cache(cache)
    assert files(cache) == {}


def test_the_command_lists_every_cache_and_spares_one_in_use(tmp_path, lb_home):
    (tmp_path / "in").mkdir()
    entry = write((cache := tmp_path / "scratch") / "samples" / KEY / "fragments.store")
    entry.write_bytes(bytes(2_500_000))
    register(find_dataset(tmp_path / "in", out=tmp_path / "out", flags=Options(cache=cache)))
    shown = CliRunner().invoke(main, ["cache"]).output
    assert f"0.0 MB  {lb_home / 'cache'}" in shown
    assert f"2.5 MB  {cache}" in shown
    with using_cache(cache), using_cache(cache):
        refused = CliRunner().invoke(main, ["cache", "clear", str(cache)])
    assert (refused.exit_code, "nothing was deleted" in refused.output, entry.exists()) == (1, True, True)
    assert "Freed 2.5 MB" in CliRunner().invoke(main, ["cache", "clear", str(cache)]).output
    assert not entry.parent.exists()
