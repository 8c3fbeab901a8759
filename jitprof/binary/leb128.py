"""LEB128: numbers of seven bits a byte, least significant first."""

_MOST_BITS = 70


class Reader:
    """Raises IndexError at the end of the data, and ValueError for a number that is too long."""

    def __init__(self, data: bytes | memoryview, at: int = 0) -> None:
        self._data = data
        self.at = at

    def unsigned(self) -> int:
        value = 0
        for shift in range(0, _MOST_BITS, 7):
            byte = self._data[self.at]
            self.at += 1
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise ValueError("a number has no end")

    def signed(self) -> int:
        start = self.at
        value = self.unsigned()
        sign = 1 << (7 * (self.at - start) - 1)
        return (value ^ sign) - sign

    def counted_bytes(self) -> bytes:
        """A length, and then that many bytes."""
        size = self.unsigned()
        self.at += size
        if self.at > len(self._data):
            raise IndexError("the data is cut short")
        return bytes(self._data[self.at - size : self.at])


def encoded(value: int) -> bytes:
    """An unsigned number as LEB128."""
    low, rest = value & 0x7F, value >> 7
    return bytes([low | 0x80]) + encoded(rest) if rest else bytes([low])
