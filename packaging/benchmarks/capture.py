"""Imports a generated capture, and prints its rates by CPU time.

usage: .venv/bin/python packaging/benchmarks/capture.py CONNECTIONS SEGMENTS
"""

import os
import resource
import tempfile
import time
from collections.abc import Iterator

import click
import dpkt
from dpkt.tcp import TH_ACK, TH_FIN, TH_SYN

from c2sr.importers import import_logs

_SEGMENT_BYTES = 1448


def download(number: int, segments: int) -> Iterator[bytes]:
    hosts, ports, sent = ((0x0A000000 + number).to_bytes(4), bytes([192, 0, 2, 1])), (40_000, 80), [0, 0]
    steps = [(0, TH_SYN, b""), (1, TH_SYN | TH_ACK, b""), (0, TH_ACK, b""), (0, TH_ACK, b"GET / HTTP/1.0\r\n\r\n")]
    for index in range(segments):
        steps += [(1, TH_ACK, os.urandom(_SEGMENT_BYTES)), *[(0, TH_ACK, b"")] * (index % 2)]
    for side, flags, data in (*steps, (1, TH_FIN | TH_ACK, b""), (0, TH_FIN | TH_ACK, b"")):
        segment = dpkt.tcp.TCP(sport=ports[side], dport=ports[1 - side], flags=flags, sum=1, data=data)
        segment.seq, segment.ack = sent[side], sent[1 - side]
        sent[side] += len(data) + bool(flags & (TH_SYN | TH_FIN))
        yield bytes(dpkt.ethernet.Ethernet(data=dpkt.ip.IP(src=hosts[side], dst=hosts[1 - side], p=6, data=segment)))


@click.command()
@click.argument("connections", type=int)
@click.argument("segments", type=int)
def main(connections: int, segments: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        with open(f"{folder}/pcap", "wb") as file:
            writer = dpkt.pcap.Writer(file)
            for number in range(connections):
                for frame in download(number, segments):
                    writer.writepkt(frame)
        began = time.process_time()
        (source,) = import_logs(f"{folder}/pcap", f"{folder}/made.c2sr").sources
        seconds, megabytes = time.process_time() - began, source.bytes / 1e6
    click.echo(
        f"{source.lines:,} packets, {megabytes:.0f} MB: {source.lines / seconds:,.0f} packets and "
        f"{megabytes / seconds:.0f} MB a second, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MiB"
    )


if __name__ == "__main__":
    main()
