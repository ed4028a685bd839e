"""BGZF, the blocked gzip of BAM and tabix files, inflated by libdeflate with every CRC checked."""

import struct
import zlib
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import IO

import deflate

from lb_assets.errors import InputError
from lb_assets.formats.files import read_ends

EOF_MARKER = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
MAX_BLOCK_BYTES = 1 << 16
_READ_BYTES = 1 << 18
_CHUNK_BYTES = 1 << 22
_BLOCK_HEADER = struct.Struct("<4s6x6sH")
_EMPTY = EOF_MARKER[-4:]
_SIGNATURE = (EOF_MARKER[:4], EOF_MARKER[10:16])

OnBytes = Callable[[bytes], object]


def is_bgzf(head: bytes) -> bool:
    return (head[:4], head[10:16]) == _SIGNATURE


def require_eof_marker(path: Path) -> None:
    if read_ends(path, len(EOF_MARKER))[1] != EOF_MARKER:
        raise InputError(f"{path.name} is truncated: its end-of-file marker is missing. Copy the file again.")


def inflate(stream: IO[bytes], name: str, *, threads: int = 1, on_read: OnBytes = len) -> Generator[bytes]:
    """The inflated content in order, a few blocks at a time. `on_read` sees the stored bytes."""
    groups = _block_groups(stream, name, on_read)
    if threads == 1:
        yield from (_inflate_blocks(blocks, name) for blocks in groups)
        return
    with ThreadPoolExecutor(threads) as pool:
        ahead: deque[Future[bytes]] = deque()
        for blocks in groups:
            ahead.append(pool.submit(_inflate_blocks, blocks, name))
            if len(ahead) > 2 * threads:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()


def _block_groups(stream: IO[bytes], name: str, on_read: OnBytes) -> Iterator[list[memoryview]]:
    rest = b""
    while read := stream.read(_READ_BYTES):
        on_read(read)
        data = memoryview(rest + read)
        blocks, offset, inflated = [], 0, 0
        while offset + _BLOCK_HEADER.size <= len(data):
            magic, subfield, last_byte = _BLOCK_HEADER.unpack_from(data, offset)
            if (magic, subfield) != _SIGNATURE or last_byte < 25:
                raise InputError(f"{name} is corrupt: a compressed block has a damaged header.")
            end = offset + last_byte + 1
            if end > len(data):
                break
            size = int.from_bytes(data[end - 4 : end], "little")
            if size > MAX_BLOCK_BYTES:
                raise InputError(f"{name} is corrupt: a compressed block states an impossible size.")
            blocks.append(data[offset:end])
            offset, inflated = end, inflated + size
            if inflated >= _CHUNK_BYTES:
                yield blocks
                blocks, inflated = [], 0
        yield blocks
        rest = bytes(data[offset:])
    if rest:
        raise InputError(f"{name} is truncated or corrupt: it ends inside a compressed block.")


def _inflate_blocks(blocks: list[memoryview], name: str) -> bytes:
    try:
        # `deflate` takes a stated size of 0 on trust, and would drop a damaged block without a word.
        return b"".join(
            [zlib.decompress(block, 31) if block[-4:] == _EMPTY else deflate.gzip_decompress(block) for block in blocks]
        )
    except (deflate.DeflateError, zlib.error, ValueError) as error:
        raise InputError(f"{name} is corrupt: a compressed block fails its CRC check.") from error
