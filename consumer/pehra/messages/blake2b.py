"""Keyed BLAKE2b (RFC 7693) of many short texts at once, with the very values of hashlib's.

hashlib compresses the key again for every text, and takes one text at a time. Here the key is compressed
once, and texts go through the rounds side by side, in vector instructions.
"""

import numpy as np

from pehra.compiled import Array, kernel

BLOCK_BYTES = 128
_LANES = 64
_DIGEST_BYTES = 8

_IV = np.array(
    [
        *(0x6A09E667F3BCC908, 0xBB67AE8584CAA73B, 0x3C6EF372FE94F82B, 0xA54FF53A5F1D36F1),
        *(0x510E527FADE682D1, 0x9B05688C2B3E6C1F, 0x1F83D9ABFB41BD6B, 0x5BE0CD19137E2179),
    ],
    np.uint64,
)
_SCHEDULE = (
    *("0123456789abcdef", "ea489fd61c02b753", "b8c052fdae367194", "7931dcbe265a40f8", "905724afe1bc683d"),
    *("2c6a0b834d75fe19", "c51fed4a0763928b", "db7ec13950f4862a", "6fe9b308c2d714a5", "a2847615fb9e3cd0"),
)
_SIGMA = np.array([[int(digit, 16) for digit in row] for row in _SCHEDULE])


def keyed_state(key: bytes) -> Array:
    """The state once the key's block has been compressed."""
    state = _IV.copy()
    state[0] ^= np.uint64(0x01010000 | len(key) << 8 | _DIGEST_BYTES)
    block = np.frombuffer(key.ljust(BLOCK_BYTES, b"\0"), "<u8").reshape(16, 1).copy()
    work = _compress(state, block, np.array([BLOCK_BYTES], np.uint64), False)[:, 0]
    after: Array = state ^ work[:8] ^ work[8:]
    return after


@kernel
def digests(state: Array, data: Array, ends: Array) -> Array:
    """Each text has 1 to BLOCK_BYTES bytes, and one byte lies between it and the next."""
    hashes, start = np.empty(len(ends), np.uint64), 0
    for first in range(0, len(ends), _LANES):
        lanes = min(_LANES, len(ends) - first)
        blocks, counts = np.zeros((16, lanes), np.uint64), np.empty(lanes, np.uint64)
        for lane in range(lanes):
            length = ends[first + lane] - start
            for i in range(length):
                blocks[i >> 3, lane] |= np.uint64(data[start + i]) << np.uint64(8 * (i & 7))
            counts[lane] = BLOCK_BYTES + length
            start += length + 1
        work = _compress(state, blocks, counts, True)
        for lane in range(lanes):
            hashes[first + lane] = state[0] ^ work[0, lane] ^ work[8, lane]
    return hashes


@kernel
def _compress(state: Array, blocks: Array, counts: Array, last: bool) -> Array:
    """The RFC's function F, up to its closing XOR. Each column of `blocks` is one text."""
    v = np.empty((16, len(counts)), np.uint64)
    for lane in range(len(counts)):
        for i in range(8):
            v[i, lane], v[8 + i, lane] = state[i], _IV[i]
        v[12, lane] ^= counts[lane]
        if last:
            v[14, lane] = ~v[14, lane]
    for turn in range(12):
        for step in range(8):
            a, slant = step % 4, step // 4  # four columns, then four diagonals
            b, c, d = 4 + (a + slant) % 4, 8 + (a + 2 * slant) % 4, 12 + (a + 3 * slant) % 4
            x, y = _SIGMA[turn % 10, 2 * step], _SIGMA[turn % 10, 2 * step + 1]
            for lane in range(len(counts)):
                mixed = _mix(v[a, lane], v[b, lane], v[c, lane], v[d, lane], blocks[x, lane], blocks[y, lane])
                v[a, lane], v[b, lane], v[c, lane], v[d, lane] = mixed
    return v


@kernel
def _mix(a: int, b: int, c: int, d: int, x: int, y: int) -> tuple[int, int, int, int]:
    """The RFC's function G."""
    a += b + x
    d = _rotated(d ^ a, 32)
    c += d
    b = _rotated(b ^ c, 24)
    a += b + y
    d = _rotated(d ^ a, 16)
    c += d
    return a, _rotated(b ^ c, 63), c, d


@kernel
def _rotated(value: int, bits: int) -> int:
    return value >> np.uint64(bits) | value << np.uint64(64 - bits)  # type: ignore[return-value]
