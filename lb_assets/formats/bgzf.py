"""Read and write BGZF, the blocked gzip of BAM and tabix files, through libdeflate, with every CRC checked."""

import itertools
import struct
import zlib
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import IO

import deflate

from lb_assets.errors import InputError
from lb_assets.formats import limits
from lb_assets.formats.files import read_ends
from lb_assets.parallel import map_ahead

BLOCK_SIZE = 0xFF00  # htslib's limit on the data in a block
_HEADER = bytes.fromhex("1f8b08040000000000ff060042430200")
END_OF_FILE = _HEADER + bytes.fromhex("1b0003000000000000000000")


def compress(data: bytes, level: int) -> bytes:
    """`data` as whole blocks, as few as will hold it."""
    parts: list[bytes | bytearray] = []
    for offset in range(0, len(data), BLOCK_SIZE):
        block = data[offset : offset + BLOCK_SIZE]
        deflated = deflate.deflate_compress(block, level)
        trailer = struct.pack("<2I", deflate.crc32(block), len(block))
        parts += [_HEADER, struct.pack("<H", len(deflated) + 25), deflated, trailer]
    return b"".join(parts)


MAX_BLOCK_BYTES = 1 << 16
_READ_BYTES = 1 << 18
_CHUNK_BYTES = 1 << 20
_CHUNKS_A_THREAD = 3  # ahead of the caller: more would fall out of the processor's cache
_BLOCK_HEADER = struct.Struct("<4s6x6sH")
_STATED_SIZE = struct.Struct("<I")
_SIGNATURE = (END_OF_FILE[:4], END_OF_FILE[10:16])

OnBytes = Callable[[bytes], object]


def is_bgzf(head: bytes) -> bool:
    return (head[:4], head[10:16]) == _SIGNATURE


def require_eof_marker(path: Path) -> None:
    if read_ends(path, len(END_OF_FILE))[1] != END_OF_FILE:
        raise InputError(f"{path.name} is truncated: its end-of-file marker is missing. Copy the file again.")


def inflate(stream: IO[bytes], name: str, *, threads: int = 1, on_read: OnBytes = len) -> Generator[memoryview]:
    """The inflated content in order, in chunks that are valid until the next. `on_read` sees the stored bytes."""
    ahead = _CHUNKS_A_THREAD * threads if threads > 1 else 0
    # Used in turn: fresh memory would cost a page fault for every 4 kB.
    buffers = itertools.cycle(memoryview(bytearray(_CHUNK_BYTES + MAX_BLOCK_BYTES)) for _ in range(ahead + 1))
    jobs = zip(_block_groups(stream, name, on_read), buffers, strict=False)
    return map_ahead(lambda job: _inflate_blocks(*job, name), jobs, threads, ahead)


def _block_groups(stream: IO[bytes], name: str, on_read: OnBytes) -> Iterator[list[memoryview]]:
    """Whole blocks that inflate to `_CHUNK_BYTES`, or by part of one block more."""
    rest, stored, content = b"", 0, 0
    blocks, inflated = [], 0
    while read := stream.read(_READ_BYTES):
        on_read(read)
        data, offset = memoryview(rest + read), 0
        available = len(data)
        while offset + _BLOCK_HEADER.size <= available:
            magic, subfield, last_byte = _BLOCK_HEADER.unpack_from(data, offset)
            if (magic, subfield) != _SIGNATURE or last_byte < 25:
                raise InputError(f"{name} is corrupt: a compressed block has a damaged header.")
            end = offset + last_byte + 1
            if end > available:
                break
            (size,) = _STATED_SIZE.unpack_from(data, end - 4)
            if size > MAX_BLOCK_BYTES:
                raise InputError(f"{name} is corrupt: a compressed block states an impossible size.")
            blocks.append(data[offset:end])
            # Nearly empty blocks count for what they take, so that a file of them is not held whole.
            offset, inflated, content = end, inflated + (size if size > last_byte else last_byte), content + size
            if inflated >= _CHUNK_BYTES:
                yield blocks
                blocks, inflated = [], 0
        limits.check_expansion(content, stored := stored + len(read), name)
        rest = bytes(data[offset:])
    yield blocks
    if rest:
        raise InputError(f"{name} is truncated or corrupt: it ends inside a compressed block.")


def _inflate_blocks(blocks: list[memoryview], buffer: memoryview, name: str) -> memoryview:
    end = 0
    try:
        for block in blocks:
            # `deflate` takes a stated size of 0 on trust, and would drop a damaged block without a word.
            content = deflate.gzip_decompress(block) or zlib.decompress(block, 31)
            start, end = end, end + len(content)
            buffer[start:end] = content
    except (deflate.DeflateError, zlib.error, ValueError) as error:
        raise InputError(f"{name} is corrupt: a compressed block fails its CRC check.") from error
    return buffer[:end]
