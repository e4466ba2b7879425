"""A slow host of large photos, on loopback. It only sleeps and copies, so it leaves the cores to the crawler."""

import asyncio
import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Thread

import numpy as np
from PIL import Image

LATENCY = 0.05
SIZE = 1166, 1750
GRAIN = 3  # grey levels of noise. An enlarged photo is too smooth, and would be cheaper to decode than a real one.


def enlarged(file: str) -> bytes:
    pixels = np.asarray(Image.open(file).convert("RGB").resize(SIZE, Image.Resampling.BICUBIC))
    grainy = pixels + np.random.default_rng(0).normal(0, GRAIN, (*pixels.shape[:2], 1))
    Image.fromarray(grainy.clip(0, 255).astype(np.uint8)).save(jpeg := io.BytesIO(), "JPEG", quality=85)
    return jpeg.getvalue()


@contextmanager
def serving(photos: list[bytes]) -> Iterator[str]:
    """Yield a URL, to which any number may be appended."""

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                number = int((await reader.readuntil(b"\r\n\r\n")).split()[1][1:])
                await asyncio.sleep(LATENCY)
                # A JPEG comment gives each URL bytes of its own, so that no crawler can skip one as a duplicate.
                start = b"\xff\xd8\xff\xfe\x00\x0c%010d" % number
                rest = memoryview(photos[number % len(photos)])[2:]
                head = b"HTTP/1.1 200 OK\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"
                writer.writelines([head % (len(start) + len(rest)), start, rest])
                await writer.drain()
        writer.close()

    with asyncio.Runner() as runner:
        server = runner.run(asyncio.start_server(answer, "127.0.0.1", 0, backlog=4096))
        loop = runner.get_loop()
        thread = Thread(target=loop.run_forever)
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/"
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            server.close()
