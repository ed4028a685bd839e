"""Write BGZF, the blocked gzip of BAM and tabix files."""

import struct

import deflate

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
